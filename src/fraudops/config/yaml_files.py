"""Reading YAML as people write it."""

import re
from pathlib import Path
from typing import Any

import yaml

from fraudops.errors import InputError


class _Loader(yaml.CSafeLoader):
    """Takes 1e-3 for a number, as DVC and people do. PyYAML wants 1.0e-3."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def read_yaml(path: Path) -> Any:
    """A file's content. It raises InputError if the file is missing or isn't YAML."""
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Can't read {path.name}: {' '.join(str(error).split())}") from None
