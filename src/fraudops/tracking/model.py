"""A detector, stored as an MLflow model in the workspace."""

import logging
import shutil
import warnings
from pathlib import Path

import mlflow

from fraudops.config import fingerprint
from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import Settings
from fraudops.detector.detector import Manifest
from fraudops.evaluation.results import read_summary
from fraudops.features.matrix import Features
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Version, model_folder
from fraudops.tracking import card, pyfunc, signature, smoke_test, wheel


def save(
    layout: Layout, settings: Settings, results: Path, version: Version, sample: Features | None
) -> None:
    """Store a detector with its signature, wheel and card, and prove that it loads back and scores.

    Args:
        layout: The workspace.
        settings: Those that it was trained with.
        results: The folder that `evaluate` wrote.
        version: What it is being registered as.
        sample: Rows to try it on. Default: its typical payment.
    """
    folder = model_folder(layout, version.digest)
    summary = read_summary(results)
    spec = Manifest.load(results / "detector").spec
    shutil.rmtree(folder, ignore_errors=True)
    # It warns of an environment without pip, such as uv makes, though nothing here needs pip.
    logging.getLogger("mlflow.utils.environment").setLevel(logging.ERROR)
    with layout.scratch() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # which would be a real payment
        package = wheel.write(scratch / "wheels")
        extras = _extras(results / "detector")
        (scratch / "pins.txt").write_text("\n".join(wheel.pins("fraudops", *extras)))
        mlflow.pyfunc.save_model(
            folder,
            loader_module=pyfunc.__name__,
            data_path=str(results / "detector"),
            signature=signature.of(spec, Ledger(layout.ledger)),
            pip_requirements=[
                str(package.relative_to(scratch)),
                *extras,
                f"-c {scratch / 'pins.txt'}",
            ],
        )
        shutil.move(scratch / "wheels", folder)
    manifest = version.folder(layout) / "detector.json"
    write_json(manifest, read_json(manifest) | {"version": version.version})
    (folder / card.FILE).write_text(card.text(version, summary, spec, settings), "utf-8")
    smoke_test.require_scores(mlflow.pyfunc.load_model(str(folder)).get_raw_model(), sample)


def _extras(detector: Path) -> list[str]:
    """The optional libraries that its members are made with."""
    families = {read_json(path)["family"] for path in detector.glob("*/member.json")}
    return list(filter(None, map(fingerprint.distribution, families & fingerprint.OPTIONAL)))
