"""From a table of labelled card transactions to a tuned, registered fraud detector."""

from fraudops.api import Workspace, init, restore, simulate
from fraudops.errors import FraudopsError, InputError

__all__ = ["FraudopsError", "InputError", "Workspace", "init", "restore", "simulate"]
