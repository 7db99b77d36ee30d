"""mlruns/registry.json: the registered detectors, and which one is live.

MLflow's registry mirrors it. Scoring reads only this file, so it needs neither MLflow nor a lock.
"""

from pathlib import Path
from typing import Self

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import FORMAT, Strict, parse
from fraudops.errors import InputError


class Version(Strict):
    version: int
    digest: str  # of what the detector learnt; its folder's name
    pipeline: str
    data_hash: str
    registered_at: str
    validation_ap: float
    test_ap: float

    def folder(self, layout: Layout) -> Path:
        return model_folder(layout, self.digest) / "data" / "detector"


def model_folder(layout: Layout, digest: str) -> Path:
    """An MLflow model, which holds the detector as its data."""
    return layout.mlruns / "detectors" / digest


class Registry(Strict):
    format: int = FORMAT
    champion: int | None = None
    challenger: int | None = None
    versions: tuple[Version, ...] = ()

    @classmethod
    def load(cls, layout: Layout) -> Self:
        path = layout.mlruns / "registry.json"
        return parse(cls, read_json(path), "The registry") if path.exists() else cls()

    def save(self, layout: Layout) -> None:
        write_json(layout.mlruns / "registry.json", self.model_dump(mode="json"))

    def find(self, model: str | int | None) -> Version | None:
        """By number, or as `champion` or `challenger`."""
        number = {"champion": self.champion, "challenger": self.challenger}.get(str(model), model)
        return next((v for v in self.versions if str(v.version) == str(number)), None)

    def require(self, model: str | int) -> Version:
        if found := self.find(model):
            return found
        hint = "See `fraudops status`." if self.versions else "Train one with `fraudops run`."
        raise InputError(f"This workspace has no {model!r} detector. {hint}")

    def offering(self, version: Version) -> Self:
        """With this as the newest result: the first becomes champion, a later one challenger."""
        champion = self.champion or version.version
        challenger = None if champion == version.version else version.version
        versions = self.versions if version in self.versions else (*self.versions, version)
        update = {"champion": champion, "challenger": challenger, "versions": versions}
        return self.model_copy(update=update)
