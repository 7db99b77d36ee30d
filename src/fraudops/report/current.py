"""Both reports, as the registry stands now.

`evaluate` can't know which version its detector will be, nor whether that is live, and DVC keeps
what it wrote. So it writes the report's body, and the page is made around that after each change.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fraudops.config.layout import Layout
from fraudops.evaluation.results import SUMMARY, read_summary
from fraudops.registry import experiments
from fraudops.registry.versions import Registry, Version
from fraudops.report import monitoring
from fraudops.report.drawing import BODY, write_page
from fraudops.report.overview import Overview


class Reports(NamedTuple):
    training: dict[str, Path]  # by the key of the result that each describes
    monitoring: Path


def keep(layout: Layout, version: Version, results: Path) -> None:
    """Store with a new version what its report is made from."""
    version.results(layout).mkdir()
    for name in (BODY, SUMMARY):
        shutil.copyfile(results / name, version.results(layout) / name)


def refresh(layout: Layout) -> Reports:
    """Make the reports again: of the last run, the last check, and the versions that have moved."""
    registry, pages = Registry.load(layout), {}
    moved = [registry.champion, registry.challenger, *(c.previous for c in registry.changes[-1:])]
    for version in filter(None, map(registry.find, moved)):
        if version.results(layout).exists():  # the first release kept nothing
            page = layout.data / "reports" / f"version-{version.version}" / "report.html"
            page.parent.mkdir(parents=True, exist_ok=True)
            key = write_training(layout, version.results(layout), page=page)
            pages[key] = page
    for experiment in experiments.listed(layout):
        if registry.with_digest(experiment.digest):
            write_training(layout, experiment.results(layout))
    with suppress(FileNotFoundError):  # there are no results, or a run is replacing them
        results = layout.data / "evaluate"
        key = write_training(layout, results)
        pages[key] = results / "report.html"
    monitoring.refresh(layout)
    return Reports(pages, layout.monitor / "report.html")


def write_training(
    layout: Layout, results: Path, experiment: str | None = None, page: Path | None = None
) -> str:
    """Write a training report, headed by where its detector stands now.

    Args:
        layout: The workspace.
        results: A folder that `evaluate` wrote.
        experiment: The name that the results are about to be kept under, if any.
        page: The file to write. Default: report.html among the results.

    Returns:
        The key of the result that it describes.
    """
    body = (results / BODY).read_text("utf-8")
    summary = read_summary(results)
    registry, best = Registry.load(layout), summary["leaderboard"][0]
    version = registry.with_digest(best["digest"])
    if not (version or experiment):
        kept = experiments.with_digest(layout, best["digest"])
        experiment = kept.name if kept else None
    judgement = registry.judgement_of(version.version) if version else None
    write_page(
        "training.html",
        page or results / "report.html",
        **summary,
        body=body,
        best=best,
        version=version,
        experiment=experiment,
        registry=registry,
        judgement=judgement,
        tested=Overview.in_the_test(summary),
        gated=Overview.at_the_gate(judgement, "challenger"),
        rival=Overview.at_the_gate(judgement, "champion"),
    )
    return str(best["key"])
