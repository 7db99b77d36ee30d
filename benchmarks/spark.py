"""Spark on this machine's cores: features beside Spark SQL, and `score` beside no Spark."""

from contextlib import closing
from pathlib import Path

import features
import numpy as np
from measure import best, call, cli

MASTER = "local[*]"


def speed_rows(bench):
    import pandas as pd

    for size in bench.sizes:
        path = features.rolling_file(size)
        with bench.row("14 rolling sums and counts, on Spark", size.name, "Spark SQL") as row:
            row.ours, row.peer = call(product, path), call(windows, path)
            totals = [side.facts["totals"] for side in (row.ours, row.peer)]
            row.require(np.allclose(*totals, rtol=1e-5), "the totals differ")
        with bench.row("`score --spark`", f"after {size.name}", "`score`") as row:
            files = [size.folder / f"{side}.parquet" for side in ("spark", "alone")]
            score = ("-C", size.workspace(), "score", size.future(), "-o")
            row.ours, row.peer = cli(*score, files[0], "--spark", MASTER), cli(*score, files[1])
            pd.testing.assert_frame_equal(*map(pd.read_parquet, files), rtol=0, atol=1e-6)


def _cluster(path):
    from fraudops.config.layout import Layout
    from fraudops.config.settings import SparkSettings
    from fraudops.distributed.cluster import Cluster

    (Path(path).parent / "params.yaml").touch()
    return closing(Cluster(MASTER, Layout(Path(path).parent), SparkSettings()))


def _warm(work):
    """The second call, so that neither side's start counts."""
    seconds, totals = best(work, 2)
    return {"seconds": seconds, "totals": [float(total) for total in totals]}


def product(path):
    import pandas as pd

    from fraudops.distributed.features import SLOT, compute
    from fraudops.ledger.history import History
    from fraudops.ledger.records import Records
    from fraudops.reading.files import pieces

    spec = features.rolling_spec()

    def part(read):
        table = read()
        table[SLOT] = number = table.index.to_numpy()
        return History.of(Records.of(table, spec.roles, first=number[0]), spec.roles)[0]

    def summed(piece):
        names = [feature.name for key in piece.blocks for feature in spec.blocks()[key]]
        return pd.Series(np.hstack([b.sum(0, float) for b in piece.blocks.values()]), names)

    def work():
        most = cluster.settings.partition_rows
        computed = compute(spec, cluster.distribute(pieces(path, most)).map(part), most)
        totals = pd.concat(computed.each(summed)).groupby(level=0).sum()
        named = ((f"{by}.count_{d}d", f"{by}.{v}_sum_{d}d") for by, v, d in features.WINDOWS)
        return [totals[name] for pair in named for name in pair]

    with _cluster(path) as cluster:
        return _warm(work)


def windows(path):
    sums = [
        f"{total} OVER (PARTITION BY {by} ORDER BY unix_micros(timestamp(time)) "
        f"RANGE BETWEEN {days * features.DAY - 1} PRECEDING AND 1 PRECEDING)"
        for by, value, days in features.WINDOWS
        for total in ("count(*)", f"sum({value})")
    ]
    with _cluster(path) as cluster:
        cluster.spark.conf.set("spark.sql.shuffle.partitions", 2 * cluster.width)
        table = cluster.spark.read.parquet(path).selectExpr(*sums).toDF(*map(str, range(len(sums))))
        return _warm(lambda: table.groupBy().sum().collect()[0])
