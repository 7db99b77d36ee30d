"""The command line's verbs, in Python. Each loads its libraries only when it is called."""

from fraudops.api.creation import init, simulate
from fraudops.api.restoration import restore
from fraudops.api.workspace import Workspace

__all__ = ["Workspace", "init", "restore", "simulate"]
