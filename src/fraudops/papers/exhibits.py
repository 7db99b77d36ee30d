"""What a reproduction leaves to look at: its curves, and its alerts."""

from pathlib import Path

import numpy as np
import pandas as pd

from fraudops.evaluation.metrics import Cases
from fraudops.papers.measures import Tested
from fraudops.reading.files import write_table
from fraudops.report import plots
from fraudops.report.drawing import write_page


def write_curves(path: Path, title: str, sections: dict[str, dict[str, Tested]]) -> None:
    """Write a page of curves. `sections` has each method's test, under each heading."""
    drawn = {heading: _curves(rows) for heading, rows in sections.items()}
    write_page("reproduction.html", path, title=title, sections=drawn)


def _curves(rows: dict[str, Tested]) -> list[str]:
    """ROC and precision-recall curves, for each set of methods that share their test rows."""
    alike: dict[bytes, tuple[Cases, dict[str, np.ndarray]]] = {}
    for name, tested in rows.items():
        _, scores = alike.setdefault(tested.cases.card.tobytes(), (tested.cases, {}))
        scores[name] = tested.margin
    return [plots.curves(cases, scores) for cases, scores in alike.values()]


def write_alerts(path: Path, tested: Tested, ids: pd.Series) -> None:
    """The test rows that passed the threshold, the highest score first."""
    ranked = np.argsort(-tested.margin, kind="stable")[: (tested.margin >= 0).sum()]
    alerts = {
        "rank": np.arange(len(ranked)) + 1,
        ids.name: ids.to_numpy()[ranked],
        "score": tested.margin[ranked],
        "was_fraud": tested.cases.label[ranked],
    }
    write_table(pd.DataFrame(alerts), path)
