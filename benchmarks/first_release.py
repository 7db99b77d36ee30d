"""The first release, from this repository's history. It runs on today's libraries."""

import subprocess
import sys
import tarfile
from io import BytesIO

from measure import HERE, command

COMMIT = "aafc687"


def export(folder):
    """Put its files in the folder, and give that back."""
    archive = subprocess.run(
        ["git", "-C", HERE.parent, "archive", COMMIT], check=True, capture_output=True
    )
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def cli_of(checkout):
    """A function that times a command of the release in that folder."""
    source = {"PYTHONPATH": str(checkout / "src")}
    return lambda *words: command(sys.executable, "-m", "fraudops", *words, env=source)
