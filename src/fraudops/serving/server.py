"""`fraudops serve`: one scorer, in one process."""

import gc
import logging
import os
import socket
from contextlib import ExitStack

import uvicorn
from filelock import FileLock, Timeout

from fraudops.config.layout import Layout
from fraudops.errors import FraudopsError, InputError
from fraudops.registry.versions import Registry
from fraudops.serving import app
from fraudops.serving.reloader import Reloader

log = logging.getLogger(__name__)
_SHORTEST_KEY = 16


def serve(layout: Layout, host: str, port: int, shadow: bool) -> None:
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
        reloader = Reloader(layout, shadow)
        stack.callback(reloader.stop)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = stack.enter_context(socket.create_server((host, port), family=family))
        except (OSError, OverflowError) as error:
            raise InputError(f"Can't listen on port {port}: {error}. Choose another.") from None
        # A request's path or a malformed header could hold a card number, so neither is logged.
        config = uvicorn.Config(
            app.App(reloader, key),
            lifespan="off",
            ws="none",
            access_log=False,
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        gc.freeze()  # a collection that walked every loaded library would stall a request
        gc.set_threshold(20_000)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        version = reloader.scorer.state.champion.version.version
        log.info("Serving version %d at %s. The API is described at /docs.", version, address)
        uvicorn.Server(config).run([listener])
