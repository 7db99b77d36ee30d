"""`fraudops serve`: one scorer, in one process."""

import gc
import logging
import os
from contextlib import ExitStack

import uvicorn
from filelock import FileLock, Timeout

from fraudops.config.environment import blas
from fraudops.config.layout import Layout
from fraudops.errors import FraudopsError, InputError
from fraudops.registry.versions import Registry
from fraudops.serving import app, listening
from fraudops.serving.reloader import Reloader

log = logging.getLogger(__name__)
_SHORTEST_KEY = 16


def serve(layout: Layout, host: str, port: int, shadow: bool) -> None:
    """Answer requests until the process is stopped.

    Args:
        layout: The workspace.
        host: Any but loopback needs FRAUDOPS_API_KEY.
        port: 0 takes a free one.
        shadow: Whether to score with the challenger too, for the record only.
    """
    key = os.environ.get("FRAUDOPS_API_KEY") or None
    if not key and not app.is_loopback(host):
        raise InputError(f"To serve on {host}, which is not loopback, set FRAUDOPS_API_KEY.")
    if key and len(key) < _SHORTEST_KEY:
        raise InputError(f"FRAUDOPS_API_KEY must be at least {_SHORTEST_KEY} characters long.")
    has_replicas = bool(layout.settings().team.decisions_database)
    Registry.load(layout).require("champion")
    layout.local.mkdir(exist_ok=True)
    with ExitStack() as stack:
        try:
            if not has_replicas:
                stack.enter_context(FileLock(layout.local / "scorer.lock", timeout=1))
        except Timeout:
            raise FraudopsError(
                "Another `fraudops serve` is running on this workspace. For several, set "
                "team.decisions_database."
            ) from None
        # A batch is too small for more threads, whose waiting would take a core.
        stack.enter_context(blas().limit(limits=1))
        reloader = Reloader(layout, shadow)
        stack.callback(reloader.stop)
        listener = stack.enter_context(listening.listen(host, port))
        config = listening.config(app.App(reloader, key), timeout_keep_alive=75)
        gc.freeze()  # a collection that walked every loaded library would stall a request
        gc.set_threshold(20_000)
        address = listening.address(host, listener)
        version = reloader.scorer.state.champion.version.version
        log.info("Serving version %d at %s. The API is described at /docs.", version, address)
        uvicorn.Server(config).run([listener])
