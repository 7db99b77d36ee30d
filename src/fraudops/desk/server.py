"""`fraudops desk`: a process of its own, which gives way to the scorer."""

import gc
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pyarrow as pa
import uvicorn

from fraudops.config.layout import Layout
from fraudops.desk import app
from fraudops.desk.access import Access
from fraudops.desk.desk import Desk
from fraudops.errors import discreet
from fraudops.serving import listening

log = logging.getLogger(__name__)
_LOOK_SECONDS, _CATCH_UP_SECONDS = 0.5, 5


def serve(layout: Layout, host: str, port: int, user_header: str | None, proxy: str | None) -> None:
    access = Access.of(host, user_header, proxy)
    layout.settings()
    with listening.listen(host, port) as listener, closing(Desk(layout)) as desk:
        desk.follow()
        desk.reload()
        os.nice(5)
        pa.set_cpu_count(1)
        config = listening.config(app.create(desk, access))
        gc.freeze()
        with _keeping_up(desk):
            address = listening.address(host, listener)
            log.info("The desk is open at %s. Ctrl-C stops it.", address)
            uvicorn.Server(config).run([listener])


@contextmanager
def _keeping_up(desk: Desk) -> Iterator[None]:
    """From a thread, apply each verdict when its time comes, and follow the log and the ledger."""
    stopping = threading.Event()

    def keep() -> None:
        caught_up, problem = time.monotonic(), None
        while not stopping.wait(_LOOK_SECONDS):
            try:
                desk.apply()
                if time.monotonic() - caught_up > _CATCH_UP_SECONDS:
                    caught_up = time.monotonic()
                    desk.follow()
                    desk.reload()
                    desk.payments()
                    problem = None
            except Exception as error:  # the verdicts are safe, and the next look tries again
                words = discreet(error)
                if words != problem:
                    log.warning("The desk can't keep up for now: %s", problem := words)

    thread = threading.Thread(target=keep, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        desk.apply(held_for=0)
