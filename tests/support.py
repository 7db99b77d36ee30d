"""Small workspaces, and the commands as a user calls them."""

import hashlib
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

import fraudops

BIN = Path(sysconfig.get_path("scripts"))


def call(program, *arguments, cwd=None, env=None, code=0):
    """Run an installed program by its path, with its environment not activated."""
    environment = {**os.environ, "PATH": os.defpath, **(env or {})}
    done = subprocess.run(
        [BIN / program, *map(str, arguments)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def edit(path, **changes):
    """Change a YAML file's keys. A dict is merged into its section."""
    content = yaml.safe_load(path.read_text())
    for key, value in changes.items():
        content[key] = content[key] | value if isinstance(value, dict) else value
    path.write_text(yaml.safe_dump(content, sort_keys=False))


def make(folder, table, pipelines=("gbdt",), trials=2, **roles):
    workspace = fraudops.init(folder, table, **roles)
    edit(folder / "params.yaml", pipelines=list(pipelines), search={"trials": trials})
    return workspace


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path: hashlib.md5(path.read_bytes()).hexdigest() for path in files}


def shared(name):
    path = Path(os.environ.get("FRAUDOPS_DATA", "/nonexistent")) / name
    if not path.exists():
        pytest.skip(f"FRAUDOPS_DATA doesn't hold {name}")
    return path
