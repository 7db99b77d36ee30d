"""The parts of both reports that follow the registry."""

from pathlib import Path

from fraudops.config.layout import Layout


def paths(layout: Layout) -> tuple[Path, Path]:
    """The training report, and the monitoring report."""
    return layout.data / "evaluate" / "report.html", layout.monitor / "report.html"


def refresh(layout: Layout) -> None:
    pass


def write_training(layout: Layout, results: Path, experiment: str | None = None) -> None:
    pass
