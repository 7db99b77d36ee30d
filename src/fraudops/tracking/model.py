"""A detector, stored as an MLflow model in the workspace."""

import logging
import shutil
import warnings
from pathlib import Path

import mlflow
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from fraudops.config import fingerprint
from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import Settings
from fraudops.detector.detector import Manifest
from fraudops.features.matrix import Features
from fraudops.features.spec import FeatureSpec
from fraudops.registry.versions import Version, model_folder
from fraudops.tracking import card, pyfunc, trial, wheel

_ANSWER = {
    "fraud_probability": "double",
    "decision": "string",
    "model_version": "long",
    "reasons": "string",
    "cause": "string",
}


def save(
    layout: Layout, settings: Settings, results: Path, version: Version, sample: Features | None
) -> None:
    """Store the detector in `results`, and prove that it loads back and scores."""
    folder, summary = model_folder(layout, version.digest), read_json(results / "summary.json")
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
            signature=_signature(spec),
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
    trial.require_scores(mlflow.pyfunc.load_model(str(folder)).get_raw_model(), sample)


def _extras(detector: Path) -> list[str]:
    """The optional libraries that its members are made with."""
    families = {read_json(path)["family"] for path in detector.glob("*/member.json")}
    return list(filter(None, map(fingerprint.distribution, families & fingerprint.OPTIONAL)))


def _signature(spec: FeatureSpec) -> ModelSignature:
    """MLflow's server reads CSV by it. What MLflow would misread is left as text for our reader:
    codes such as 007, dates in either order, and numbers with a decimal comma."""
    roles = spec.roles
    number = "string" if roles.decimal == "comma" else "double"
    types = {name: number if kind == "number" else "string" for name, kind in spec.kinds.items()}
    ids = [roles.id] if roles.id else []
    inputs = [ColSpec("string", name, required=False) for name in ids if name not in types]
    inputs += [ColSpec(type_, name) for name, type_ in types.items()]
    for name in roles.outcomes:
        inputs.append(ColSpec("string", name, required=False))
    outputs = [ColSpec("string", name, required=False) for name in ids]
    outputs += [ColSpec(type_, name) for name, type_ in _ANSWER.items()]
    signature = ModelSignature(Schema(inputs), Schema(outputs))
    # This marks a model that checks its own input. MLflow's check would refuse a table whose ids
    # are integers or categories, and would quote its rows in the error.
    signature._is_signature_from_type_hint = True
    return signature
