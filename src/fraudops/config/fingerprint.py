"""A digest of the installed code that a module can reach."""

import ast
import hashlib
import platform
import re
from functools import cache
from importlib import metadata, util
from pathlib import Path

_IMPORT = re.compile(
    rb"(?m)^ *(import [\w.]+(?: as \w+)?(?=$|  #)|from [\w.]+ import (?:\([^)]*\)|.+))"
)
_PACKAGE = Path(__file__).parents[1]
_IGNORED = {"py4j", "pyspark"}  # optional, and no result depends on them
OPTIONAL = {"catboost", "xgboost"}  # each is loaded by name, in the model family of that name
_DISTRIBUTIONS = {
    "sklearn": ["scikit-learn"],
    "imblearn": ["imbalanced-learn"],
    "yaml": ["PyYAML"],
    "PIL": ["pillow"],
    "tensorflow": ["tensorflow", "tensorflow-cpu"],
    "xgboost": ["xgboost-cpu", "xgboost"],
}
_NOTABLE = ("fraudops", "numpy", "pandas", "sklearn", "lightgbm", "tensorflow", "optuna", "numba")


def fingerprint(*modules: str) -> str:
    """A digest of these modules and of all that they import, however indirectly.

    Our own modules count by their source, and libraries by their versions.
    """
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found:
            found[module], imports = _inspect(module)
            waiting += imports
    identified = sorted((module, code) for module, code in found.items() if module and code)
    return hashlib.sha256(repr(identified).encode()).hexdigest()[:16]


@cache
def _inspect(module: str) -> tuple[str, tuple[str, ...]]:
    """What identifies the module's code, and which modules it imports."""
    top, *parts = module.split(".")
    if top in _IGNORED:
        return "", ()
    if top != "fraudops":
        return _version(top) or _source_digest(module), ()
    path = _PACKAGE.joinpath(*parts)
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not path.is_file():
        return "", ()  # a name inside a module
    source, imports = path.read_bytes(), []
    for node in ast.parse(b"\n".join(_IMPORT.findall(source))).body:
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    ours = [name for name in imports if name.startswith("fraudops.")]
    packages = {name.partition(".")[0] for name in imports} - {"fraudops"}
    packages |= OPTIONAL & {path.stem}
    return hashlib.sha256(source).hexdigest(), (*ours, *filter(_version, packages))


def libraries() -> dict[str, str]:
    """The versions of Python and of the libraries that shape a detector."""
    packages = filter(_version, (*_NOTABLE, *sorted(OPTIONAL)))
    versions = {distribution(package): _version(package) for package in packages}
    return {"python": platform.python_version(), **versions}


@cache
def distribution(package: str) -> str:
    """The name that a package is installed under, or nothing if it isn't."""
    names = _DISTRIBUTIONS.get(package, [package])
    return next((name for name in names if any(metadata.distributions(name=name))), "")


@cache
def _version(package: str) -> str:
    """A package's installed version, or nothing if it isn't installed."""
    name = distribution(package)
    return name and metadata.version(name)


def _source_digest(module: str) -> str:
    """The digest of a user's own module, which has no version."""
    spec = util.find_spec(module)
    if not (spec and spec.origin):
        return ""
    return hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest()
