"""`score`: a table's rows, on this machine or on Spark."""

from collections.abc import Iterator
from contextlib import closing

import pandas as pd

from fraudops.config.layout import Layout
from fraudops.config.settings import FileOptions
from fraudops.decisions.rulebook import Rulebook
from fraudops.detector import scoring
from fraudops.detector.detector import Detector, Manifest
from fraudops.ledger import draining
from fraudops.reading.files import Source, pieces, read_table
from fraudops.registry.versions import Registry


def scores(
    layout: Layout, data: Source, options: FileOptions, model: str | int, spark: str | None
) -> Iterator[pd.DataFrame]:
    """Score a table with the detector named by `model`.

    Yields:
        The result, in the rows' order: in one piece on this machine, and in several on Spark.
    """
    settings, version = layout.settings(), Registry.load(layout).require(model)
    master = settings.spark.choose(spark)
    if not master:
        detector = Detector.load(version.folder(layout))
        yield scoring.score(detector, read_table(data, options), layout)
        return
    from fraudops.distributed.cluster import Cluster
    from fraudops.distributed.scoring import Scoring

    readers = pieces(data, settings.spark.partition_rows, options)
    with (
        closing(Cluster(master, layout, settings.spark)) as cluster,
        scoring.bookings(layout, settings.policy, version.version) as bookings,
    ):
        folder, ledger = version.folder(layout), draining.as_if_drained(layout, settings.data)
        rulebook = Rulebook.of(layout, settings, ledger, Manifest.load(folder, settings.data).spec)
        job = Scoring(cluster, folder, ledger, settings, rulebook)
        yield from job(readers, bookings)
