"""How the scorer and the desk listen for HTTP."""

import socket
from typing import Any

import uvicorn

from fraudops.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"Can't listen on port {port}: {error}. Choose another.") from None


def address(host: str, listener: socket.socket) -> str:
    """The URL that the listener answers at."""
    url_host = f"[{host}]" if ":" in host else host
    port = listener.getsockname()[1]
    return f"http://{url_host}:{port}"


def config(app: Any, **own: Any) -> uvicorn.Config:
    """A request's path or a malformed header could hold a card number, so neither is logged."""
    return uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        access_log=False,
        log_level="error",
        proxy_headers=False,  # the peer's own address says whether it is the desk's proxy
        server_header=False,
        timeout_graceful_shutdown=5,
        **own,
    )
