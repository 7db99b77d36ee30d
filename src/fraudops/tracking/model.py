"""A detector, stored as an MLflow model in the workspace."""

import logging
import shutil
from importlib.metadata import version as installed
from pathlib import Path

import mlflow
import numpy as np

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.errors import FraudopsError
from fraudops.features.matrix import Features
from fraudops.registry.versions import Version, model_folder
from fraudops.tracking import pyfunc


def save(layout: Layout, detector: Path, version: Version, sample: Features) -> None:
    """Store the detector, and prove that it loads back and scores."""
    folder = model_folder(layout, version.digest)
    shutil.rmtree(folder, ignore_errors=True)
    # It warns of an environment without pip, such as uv makes, though nothing here needs pip.
    logging.getLogger("mlflow.utils.environment").setLevel(logging.ERROR)
    mlflow.pyfunc.save_model(
        folder,
        loader_module=pyfunc.__name__,
        data_path=str(detector),
        pip_requirements=[f"fraudops=={installed('fraudops')}"],
    )
    manifest = version.folder(layout) / "detector.json"
    write_json(manifest, read_json(manifest) | {"version": version.version})
    if not np.isfinite(mlflow.pyfunc.load_model(str(folder)).get_raw_model().logit(sample)).all():
        raise FraudopsError("The stored detector doesn't give probabilities.")
