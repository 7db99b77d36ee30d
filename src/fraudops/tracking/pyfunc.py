"""What `mlflow.pyfunc.load_model` calls. Stored models name this module, so it can't move."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fraudops.config.layout import Layout
from fraudops.detector.detector import Detector
from fraudops.detector.scoring import score
from fraudops.reading.files import read_table


@dataclass(frozen=True)
class Scorer:
    detector: Detector
    workspace: Layout | None

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return score(self.detector, read_table(pd.DataFrame(model_input)), self.workspace)

    def get_raw_model(self) -> Detector:
        return self.detector


def _load_pyfunc(data_path: str) -> Scorer:
    """History and policy come from FRAUDOPS_WORKSPACE, or the workspace holding the model."""
    folder = Path(data_path).resolve()
    holders = (parent for parent in folder.parents if (Layout(parent).ledger).is_dir())
    root = os.environ.get("FRAUDOPS_WORKSPACE") or next(holders, None)
    return Scorer(Detector.load(folder), Layout(Path(root)) if root else None)
