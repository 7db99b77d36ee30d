"""mlruns/experiments/: the results of runs that registered nothing, each under its name."""

import re
import shutil
from pathlib import Path
from typing import Any

from fraudops.config.formats import Format
from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.parsing import parse
from fraudops.errors import InputError, unknown
from fraudops.registry.versions import Version

FORMAT = Format("The experiment", 1)
_HEADER = "experiment.json"


class Experiment(Version):
    """A detector that could become a version. Its `version` is 0, and `registered_at` its end."""

    format: int = FORMAT.number
    name: str
    settings: dict[str, Any]  # those of params.yaml that bear on its results
    recipes: dict[str, Any]

    def __hash__(self) -> int:
        return hash((self.name, self.digest))

    def results(self, layout: Layout) -> Path:
        """A copy of what `evaluate` wrote."""
        return _home(layout) / self.name

    def folder(self, layout: Layout) -> Path:
        return self.results(layout) / "detector"


def name_like(text: str) -> str:
    """The nearest valid name: one that suits a folder, and can't be taken for a version's."""
    name = re.sub(r"[^\w.=-]", "-", text, flags=re.ASCII)[:100]
    return f"exp-{name}" if re.fullmatch(r"\d*|champion|challenger|\W.*", name) else name


def check_name(name: str) -> None:
    """Raise InputError unless this is a valid name for an experiment."""
    if name != name_like(name):
        raise InputError(
            "An experiment's name has letters, digits, dots and dashes, such as short-windows. "
            "It can't be a number, champion or challenger."
        )


def keep(layout: Layout, experiment: Experiment, results: Path) -> None:
    """Store `results`, in the place of an earlier experiment of that name."""
    target = experiment.results(layout)
    draft = target.with_name(f".{experiment.name}")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(results, draft, copy_function=shutil.copyfile)
    write_json(draft / _HEADER, experiment.model_dump(mode="json"))
    shutil.rmtree(target, ignore_errors=True)
    draft.rename(target)


def listed(layout: Layout) -> list[Experiment]:
    """The workspace's experiments, the oldest first."""
    headers = _home(layout).glob(f"[!.]*/{_HEADER}")
    found = (parse(Experiment, FORMAT.migrate(read_json(path)), FORMAT.store) for path in headers)
    return sorted(found, key=lambda experiment: experiment.registered_at)


def with_digest(layout: Layout, digest: str) -> Experiment | None:
    """The newest experiment that gave this detector."""
    return next((found for found in reversed(listed(layout)) if found.digest == digest), None)


def require(layout: Layout, name: str) -> Experiment:
    """The experiment of this name. If there is none, InputError suggests a near one."""
    known = {experiment.name: experiment for experiment in listed(layout)}
    if not known:
        raise InputError(
            "There are no experiments. Make one with `fraudops run --experiment NAME`."
        )
    if name not in known:
        raise unknown("experiment", name, known)
    return known[name]


def _home(layout: Layout) -> Path:
    return layout.mlruns / "experiments"
