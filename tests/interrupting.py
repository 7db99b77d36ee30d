"""Cutting work short as a kill would, and searching what it leaves."""

import gzip
import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd

import fraudops


class Killed(BaseException):
    """No handler of errors sees it."""


def cut_short(monkeypatch, step, work, *arguments):
    """Stop `work` at its nth change to a folder, and let it change none after. Says if it did."""
    changes = itertools.count()

    def guarded(call):
        def change(path, *others, **options):
            if not str(path).endswith(".lock") and next(changes) >= step:
                raise Killed
            return call(path, *others, **options)

        return change

    with monkeypatch.context() as patched, suppress(Killed):
        for name in ("rename", "replace", "unlink", "rmdir"):
            patched.setattr(os, name, guarded(getattr(os, name)))
        work(*arguments)
        return False
    return True


def copy_of(workspace, folder):
    return fraudops.Workspace(shutil.copytree(workspace.layout.root, folder, symlinks=True))


def holding(workspace, value):
    """The files in which it stands, Parquet and gzip being unpacked."""
    found = []
    for path in filter(Path.is_file, workspace.layout.root.rglob("*")):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            content += pd.read_parquet(path).to_csv().encode()
        elif path.suffix == ".gz":
            content = gzip.decompress(content)
        if value.encode() in content:
            found.append(str(path.relative_to(workspace.layout.root)))
    return found
