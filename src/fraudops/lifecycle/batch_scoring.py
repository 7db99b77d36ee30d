"""`score`: a table's rows, on this machine or on Spark."""

from collections.abc import Iterator
from contextlib import closing

import pandas as pd

from fraudops.config.layout import Layout
from fraudops.reading.files import Source


def scores(
    layout: Layout, data: Source, model: str | int, spark: str | None
) -> Iterator[pd.DataFrame]:
    from fraudops.detector.detector import Detector
    from fraudops.ledger.store import Ledger
    from fraudops.reading.files import pieces, read_table
    from fraudops.registry.versions import Registry

    settings = layout.settings()
    folder = Registry.load(layout).require(model).folder(layout)
    ledger = Ledger(layout.ledger)
    if master := settings.spark.choose(spark):
        from fraudops.distributed.cluster import Cluster
        from fraudops.distributed.scoring import Scoring

        readers = pieces(data, settings.spark.partition_rows)
        with closing(Cluster(master, layout, settings.spark)) as cluster:
            yield from Scoring(cluster, folder, ledger, settings)(readers)
    else:
        yield Detector.load(folder).score(read_table(data), ledger, settings)
