"""Fourteen rolling sums and counts, beside Polars, DuckDB and pandas.

Every side starts from its own frame of one Parquet file, in time order and with text ids, and ends
with a count and a sum for each window, in the rows' order.
"""

import numpy as np
from measure import best, call

# The Fraud Detection Handbook's: (entity, value) and the windows' days.
ROLLED = {("card_id", "amount"): (1, 7, 30), ("merchant_id", "flagged"): (7, 8, 14, 37)}
WINDOWS = [(by, value, days) for (by, value), lengths in ROLLED.items() for days in lengths]
DAY = 86_400_000_000


def rolling_file(size):
    table = size.table()[: size.rows].rename(columns={"is_fraud": "flagged"})
    # The libraries differ on whether rows of the same moment see each other, so none tie.
    table["time"] += np.arange(len(table)).astype("timedelta64[us]")
    types = {"card_id": "str", "merchant_id": "str", "amount": float, "flagged": float}
    table[["time", *types]].astype(types).to_parquet(size.folder / "rolling.parquet", index=False)
    return size.folder / "rolling.parquet"


def rolling_spec():
    from fraudops.config.settings import ExtraHistory, FeatureSettings, Roles
    from fraudops.features.spec import FeatureSpec

    extra = [
        ExtraHistory(by=[by], value=value, windows=[f"{days}d" for days in lengths])
        for (by, value), lengths in ROLLED.items()
    ]
    roles = Roles(label="is_fraud", time="time")
    unused = dict.fromkeys(["numbers", "categories", "dates", "clock", "pairs"], ())
    return FeatureSpec(roles=roles, settings=FeatureSettings(extra=extra), kinds={}, **unused)


def speed_rows(bench):
    peers = {"Polars": [polars_over, polars_grouped, polars_sorted], "DuckDB": [duckdb]}
    peers["pandas"] = [pandas]
    for size in bench.sizes:
        path, ours = rolling_file(size), None
        for name, ways in peers.items():
            targets = {"floor": 1, "goal": 2} if name == "Polars" else {}
            with bench.row("14 rolling sums and counts", size.name, name, **targets) as row:
                row.ours = ours = ours or call(product, path)
                timed = {way.__name__: call(way, path) for way in ways}
                way = min(timed, key=lambda way: timed[way].seconds)
                row.peer, row.peer_name = timed[way], f"{name} (`{way}`)" if ways[1:] else name
                for way in timed:
                    results = (np.load(f"{path}.{side}.npy") for side in ("product", way))
                    row.require(np.allclose(*results, rtol=1e-5, atol=1e-3), f"{way} differs")
        for file in size.folder.glob("rolling.*"):
            file.unlink()


def _kept(path, side, seconds, columns):
    """A sample of the rows, so that checking them adds nothing to the peak."""
    np.save(f"{path}.{side}.npy", np.array([np.asarray(column)[::7] for column in columns], float))
    return {"seconds": seconds}


def product(path):
    """It also computes each window's mean and ratio, which the others don't."""
    import pandas as pd

    from fraudops.features import matrix
    from fraudops.ledger.history import History
    from fraudops.ledger.records import Records

    table, spec = pd.read_parquet(path), rolling_spec()
    roles = spec.roles
    records = Records.of(table, roles)
    seconds, features = best(lambda: matrix.build(spec, table, *History.of(records, roles)), 4)
    named = dict(zip([f.name for f in spec.features()], features.numbers.T, strict=True))

    def columns():  # ours leave the row itself out
        for by, value, days in WINDOWS:
            yield named[f"{by}.count_{days}d"] + 1
            yield named[f"{by}.{value}_sum_{days}d"] + table[value]

    return _kept(path, "product", seconds, columns())


def _polars(path, side, work):
    import polars as pl

    table = pl.read_parquet(path)
    return _kept(path, side, *best(lambda: work(pl, table), 3))


def polars_over(path):
    def work(pl, table):
        sums = [
            pl.col(column).rolling_sum_by("time", f"{days}d").over(by).alias(f"{column}{by}{days}")
            for by, value, days in WINDOWS
            for column in ("one", value)
        ]
        ids = pl.col("card_id", "merchant_id").cast(pl.Categorical)
        return table.with_columns(ids, one=1).select(sums).get_columns()

    return _polars(path, "polars_over", work)


def polars_grouped(path):
    def work(pl, table):
        ordered = {
            by: table.lazy().with_row_index().sort(by, maintain_order=True) for by, _ in ROLLED
        }
        places = {by: rows.select(pl.col("index").arg_sort()) for by, rows in ordered.items()}
        frames = [
            pl.concat(
                [
                    ordered[by]
                    .rolling("time", period=f"{days}d", group_by=by)
                    .agg(pl.len(), pl.col(value).sum()),
                    places[by],
                ],
                how="horizontal",
            ).select(pl.col("len", value).gather("index"))
            for by, value, days in WINDOWS
        ]
        return [column for frame in pl.collect_all(frames) for column in frame]

    return _polars(path, "polars_grouped", work)


def polars_sorted(path):
    """No groups: entities are laid end to end on one clock, and sums are of a running total."""

    def work(pl, table):
        time, frames = pl.col("time").dt.epoch("us"), []
        for (by, value), lengths in ROLLED.items():
            code = pl.col(by).cast(pl.Categorical).to_physical().cast(pl.Int64)
            clock = (code * 1000 * DAY + time - time.min()).alias("clock")
            rows = table.lazy().select(clock, value).with_row_index().sort("clock")
            rows = rows.with_columns(
                *(
                    pl.col("clock").search_sorted(pl.col("clock") - d * DAY, "right").alias(f"{d}")
                    for d in lengths
                ),
                total=pl.col(value).cum_sum(),
                back=pl.col("index").arg_sort(),
            )
            before, sums = pl.col("total") - pl.col(value), {}
            for days in lengths:
                sums[f"count{days}"] = pl.int_range(1, pl.len() + 1) - pl.col(f"{days}")
                sums[f"sum{days}"] = pl.col("total") - before.gather(f"{days}")
            frames.append(rows.select(**{name: e.gather("back") for name, e in sums.items()}))
        return [column for frame in pl.collect_all(frames) for column in frame]

    return _polars(path, "polars_sorted", work)


def duckdb(path):
    import duckdb

    database = duckdb.connect()
    database.execute("CREATE TABLE t AS FROM read_parquet(?)", [path])
    sums = [
        f"{total} OVER (PARTITION BY {by} ORDER BY time "
        f"RANGE to_microseconds({days * DAY - 1}) PRECEDING)"
        for by, value, days in WINDOWS
        for total in ("count(*)", f"sum({value})")
    ]
    query = f"SELECT {', '.join(sums)} FROM t ORDER BY time"
    return _kept(path, "duckdb", *best(lambda: database.sql(query).fetchnumpy().values(), 2))


def pandas(path):
    import pandas as pd
    from tasks import rolling

    table = pd.read_parquet(path)

    def work():
        return [s.sort_index() for window in WINDOWS for s in rolling(table, "time", *window)]

    return _kept(path, "pandas", *best(work))
