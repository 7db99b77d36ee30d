"""Both reports, as the registry stands now.

`evaluate` can't know which version its detector will be, nor whether that is live, and DVC keeps
what it wrote. So it writes the report's body, and the page is made around that after each change.
"""

from contextlib import suppress
from pathlib import Path

from fraudops.config.layout import Layout, read_json
from fraudops.registry import experiments
from fraudops.registry.versions import Registry
from fraudops.report import monitoring
from fraudops.report.drawing import write_page
from fraudops.report.overview import Overview
from fraudops.report.page import BODY


def paths(layout: Layout) -> tuple[Path, Path]:
    """The training report, and the monitoring report."""
    return layout.data / "evaluate" / "report.html", layout.monitor / "report.html"


def refresh(layout: Layout) -> None:
    """Make both reports again, where there is anything to report."""
    with suppress(FileNotFoundError):  # there are no results, or a run is replacing them
        write_training(layout, layout.data / "evaluate")
    monitoring.refresh(layout)


def write_training(layout: Layout, results: Path, experiment: str | None = None) -> None:
    """Write report.html among the `results` of `evaluate`."""
    body, summary = (results / BODY).read_text("utf-8"), read_json(results / "summary.json")
    registry, data, best = Registry.load(layout), summary["data"], summary["leaderboard"][0]
    version = registry.with_digest(best["digest"])
    if not (version or experiment) and (kept := experiments.with_digest(layout, best["digest"])):
        experiment = kept.name
    judgement = registry.judgement_of(version.version) if version else None
    review_cost = summary["costs"]["review_cost"]
    write_page(
        "training.html",
        results / "report.html",
        **summary,
        body=body,
        best=best,
        version=version,
        experiment=experiment,
        registry=registry,
        judgement=judgement,
        tested=Overview(best["test"], data["test_period"], data["test_days"], review_cost),
        gated=Overview.at_the_gate(judgement, "challenger"),
        rival=Overview.at_the_gate(judgement, "champion"),
    )
