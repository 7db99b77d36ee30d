"""The installed fraudops as a wheel, and its libraries' versions: what a model needs to run."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from wheel.wheelfile import WheelFile

_PACKAGE = Path(__file__).parents[1]


def write(folder: Path) -> Path:
    """Pack the running code as a wheel under `folder`, and give its path.

    No index has this package, and its source may be gone when the model is served.
    """
    installed = metadata.distribution("fraudops")
    stem = f"fraudops-{installed.version}"
    found = (file for file in sorted(_PACKAGE.rglob("*")) if "__pycache__" not in file.parts)
    files = {str(f.relative_to(_PACKAGE.parent)): f.read_bytes() for f in found if f.is_file()}
    # MLflow reuses an environment whose requirements read the same: new code needs a new path.
    folder /= hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    folder.mkdir(parents=True)
    path = folder / f"{stem}-py3-none-any.whl"
    with WheelFile(path, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
        for name in ("METADATA", "WHEEL", "entry_points.txt"):
            wheel.writestr(f"{stem}.dist-info/{name}", installed.read_text(name))
    return path


@cache
def pins(*distributions: str) -> list[str]:
    """A `name==version` line for each of these, and for everything that they need."""
    versions: dict[str, str] = {}
    seen = set()
    waiting = [(name, "") for name in distributions]
    while waiting:
        name, extra = waiting.pop()
        if (name, extra) in seen:
            continue
        seen.add((name, extra))
        installed = next(iter(metadata.distributions(name=name)), None)
        if installed:
            versions[name] = installed.version.partition("+")[0]  # no index has a local build
            waiting += _needs(installed, extra)
    return [f"{name}=={versions[name]}" for name in sorted(versions) if name != "fraudops"]


def _needs(installed: metadata.Distribution, extra: str) -> Iterator[tuple[str, str]]:
    """The name and extra of each distribution that this one needs, when it has this extra."""
    for needed in map(Requirement, installed.requires or []):
        if not needed.marker or needed.marker.evaluate({"extra": extra}):
            yield from ((canonicalize_name(needed.name), own) for own in ("", *needed.extras))
