"""Making a workspace from a table."""

import shutil
import sysconfig
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fraudops.config import git
from fraudops.config.layout import Layout, replacing
from fraudops.errors import InputError
from fraudops.ledger import expectations
from fraudops.ledger.store import Ledger
from fraudops.reading import roles
from fraudops.reading.files import Source, read_table
from fraudops.registry.versions import Registry

# What a workspace overwrites or clears, so a folder that isn't one must not have it.
_OWNED = ("dvc.yaml", "params.yaml", "expectations.yaml", "data", "mlruns")
_FILES = ("dvc.yaml", "params.yaml", ".dvc/config", ".dvcignore", ".gitignore")
_FOLDERS = ("flows/*.py", "pipelines/*.yaml")


def create(layout: Layout, data: Source, given: dict[str, Any]) -> roles.Reading:
    """Nothing is written until the table has been read and understood."""
    root = layout.root
    if (layout.ledger / "ledger.json").exists():
        raise InputError(f"{root} is a workspace already, and has data. Choose another folder.")
    if (layout.data / "shared").exists():
        raise InputError(f"{root} has a ledger in data/shared. `fraudops run` takes it from there.")
    if Registry.path(layout).exists() or layout.decision_log.exists():
        raise InputError(
            f"{root} has the detectors or decisions of other data. Choose another folder."
        )
    graph = root / "dvc.yaml"
    if not (graph.is_file() and b"fraudops stage" in graph.read_bytes()):
        for name in _OWNED:
            if (root / name).exists():
                raise InputError(f"{root} has another project's {name}. Choose another folder.")
    reading = roles.infer(read_table(data), given)
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Can't make the folder {root}: {error.strerror}") from None
    with layout.writing():
        copy_template(root)
        git.start(root)
        link_command(layout)
        _write_settings(root / "params.yaml", reading)
        expectations.derive(reading.table, reading.kinds, reading.roles, layout.expectations)
        Ledger.create(layout.ledger, reading.table, reading.kinds, reading.roles)
    return reading


def copy_template(root: Path) -> None:
    """From the wheel's copy of the repository's root or, in a checkout, from the root itself."""
    package = Path(__file__).parents[1]
    template = package / "template" if (package / "template").is_dir() else package.parents[1]
    patterns = [*(f"{name}.in" for name in _FILES), *_FILES, *_FOLDERS]
    for source in (path for pattern in patterns for path in template.glob(pattern)):
        target = root / str(source.relative_to(template)).removesuffix(".in")
        if not target.exists():
            target.parent.mkdir(exist_ok=True)
            with replacing(target) as draft:
                shutil.copyfile(source, draft)


def link_command(layout: Layout) -> None:
    """Let dvc.yaml find this installation even when its environment isn't activated."""
    link = layout.local / "bin" / "fraudops"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path(sysconfig.get_path("scripts"), "fraudops"))


def _write_settings(path: Path, reading: roles.Reading) -> None:
    editor = YAML()  # keeps the comments
    editor.width = 200
    editor.preserve_quotes = True  # a schedule that is edited to begin with * needs them
    editor.representer.add_representer(
        type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    editor.version = (1, 1)  # as it is read: a column named `no` or `on` needs its quotes
    settings = editor.load(path)
    for role, value in reading.roles.model_dump(mode="json").items():
        if isinstance(value, list):
            settings["data"][role][:] = value
        else:
            settings["data"][role] = value
    settings["features"]["label_history"] = reading.label_history
    with replacing(path) as draft:
        editor.dump(settings, draft, transform=lambda text: text.removeprefix("%YAML 1.1\n---\n"))
