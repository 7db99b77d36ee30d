"""The commands, in Python. Each loads its libraries only when it is called.

A result is a DataFrame, or the dictionary that the command prints with `--json`.

>>> table = fraudops.simulate(40_000, fraud_rate=0.02)
>>> workspace = fraudops.init("bank", table[:35_000])
>>> workspace.run(pipelines=["gbdt"])
>>> scores = workspace.score(table[35_000:])
"""

from fraudops.api.creation import init, simulate
from fraudops.api.restoration import restore
from fraudops.api.workspace import Workspace

__all__ = ["Workspace", "init", "restore", "simulate"]
