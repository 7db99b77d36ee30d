"""Where a workspace keeps things, and who may write to it."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

import yaml

from fraudops.config.parsing import load_yaml
from fraudops.config.recipe import Recipe
from fraudops.config.settings import FORMAT, Roles, Settings
from fraudops.errors import InputError, unknown


@dataclass(frozen=True)
class Layout:
    """The paths in the workspace at `root`, and its settings and recipes as they are on disk."""

    BATCHES: ClassVar[str] = "[0-9]*"

    root: Path

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def ledger(self) -> Path:
        return self.data / "ledger"

    @property
    def mlruns(self) -> Path:
        return self.root / "mlruns"

    @property
    def decision_log(self) -> Path:
        return self.data / "decisions.db"

    @property
    def monitor(self) -> Path:
        return self.data / "monitor"

    @property
    def stream(self) -> Path:
        return self.data / "stream"

    @property
    def rules(self) -> Path:
        return self.root / "rules.yaml"

    @property
    def lists(self) -> Path:
        return self.data / "lists.db"

    @property
    def desk(self) -> Path:
        return self.data / "desk.db"

    @property
    def expectations(self) -> Path:
        return self.root / "expectations.yaml"

    @property
    def local(self) -> Path:
        """State that belongs to this machine."""
        return self.root / ".fraudops"

    @property
    def card_key(self) -> Path:
        return self.local / "card.key"

    def settings(self) -> Settings:
        """Read and check params.yaml. It raises InputError if that is missing or faulty."""
        if not (self.root / "params.yaml").is_file():
            raise InputError(
                f"{self.root} is not a workspace. Name one with -C, or make one with "
                "`fraudops init DIR --data FILE`."
            )
        return load_yaml(Settings, self.root / "params.yaml", FORMAT)

    def recipe(self, name: str) -> Recipe:
        """Read and check pipelines/NAME.yaml. An estimator of the user's gets its file's path."""
        files = {path.stem: path for path in sorted((self.root / "pipelines").glob("*.yaml"))}
        if name not in files:
            raise unknown("pipeline", name, files)
        recipe = load_yaml(Recipe, files[name])
        *module, attribute = (recipe.estimator or "").replace(":", ".").split(".")
        own = self.root / f"{'/'.join(module)}.py"
        if not own.is_file():
            return recipe
        return recipe.model_copy(update={"estimator": f"{own}:{attribute}"})

    def batches(self) -> int:
        """The number of the ledger's newest batch, or 0 if it has none."""
        return max((self.batches_in(f)[-1] for f in self.ledger.glob(self.BATCHES)), default=0)

    @staticmethod
    def batches_in(segment: Path) -> range:
        """The numbers of the batches in one of the ledger's folders."""
        first, _, last = segment.name.partition("-")
        return range(int(first), int(last or first) + 1)

    def stamp(self, roles: Roles) -> str:
        """A text that changes whenever more becomes known: with each batch, and with data.now."""
        return f"batch {self.batches()}" + (f", at {roles.now}" if roles.now else "")

    def data_hash(self) -> str | None:
        """DVC's hash of the snapshot that was last validated."""
        try:
            lock = yaml.load((self.root / "dvc.lock").read_bytes(), yaml.CSafeLoader)
            outs = lock["stages"]["validate"]["outs"]
            return next((out["md5"] for out in outs if out["path"] == "data/snapshot"), None)
        except FileNotFoundError, yaml.YAMLError, KeyError, TypeError:  # or it is half written
            return None

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder. It may hold card data, so what a killed process left goes too."""
        from filelock import FileLock, Timeout

        folder = self.local / "scratch" / uuid.uuid4().hex
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            for left in folder.parent.glob("*/"):
                with suppress(Timeout), FileLock(f"{left}.lock", timeout=0):
                    shutil.rmtree(left, ignore_errors=True)
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder)
                Path(f"{folder}.lock").unlink()

    def writing(self, wait: bool = False) -> AbstractContextManager[None]:
        """Be the workspace's one writer. If there is another, `wait` for it or be refused."""
        from fraudops.config import writer

        return writer.writing(self.local, wait)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the yielded path; `path` then appears whole or not at all."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def timestamp() -> str:
    """The present moment, in ISO 8601 and UTC."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_json(path: Path, content: Any) -> None:
    """Write a file that appears whole or not at all, and make its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
