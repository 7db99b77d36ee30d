"""The routes and their guards."""

import asyncio
import hmac
import ipaddress
import logging
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any

import orjson
from fastapi import Request
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter, ValidationError
from starlette.types import Receive, Scope, Send

from fraudops.ledger.database import DatabaseError
from fraudops.serving import example, list_routes, openapi
from fraudops.serving.contract import MOST_BYTES, REFUSALS, Refused
from fraudops.serving.metrics import Metrics
from fraudops.serving.queue import Queue
from fraudops.serving.reloader import Reloader

log = logging.getLogger(__name__)
_JSON = (b"content-type", b"application/json")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class App:
    """The scorer's ASGI application.

    It handles the POSTs itself, as FastAPI's layers would add a third to the time of a decision.
    FastAPI serves the rest. With a `key`, the guarded routes need it as a bearer token.
    """

    def __init__(self, reloader: Reloader, key: str | None) -> None:
        self._scorer, self._metrics = reloader.scorer, Metrics(reloader)
        self._queue = Queue(reloader.scorer, self._metrics.decided)
        self._key = key and f"Bearer {key}".encode()
        self._layout = reloader.layout
        self._posts: dict[str, Callable[[bytes], Awaitable[object]]] = {
            "/score": self._score,
            "/labels": self._label,
            **{path: partial(self._list, path) for path in list_routes.ROUTES},
        }
        # ReDoc's page would fetch a logo from its makers.
        app = FastAPIOffline(title="fraudops", version=version("fraudops"), redoc_url=None)
        app.openapi = lambda: openapi.describe(app, reloader.scorer.state, bool(key))  # type: ignore[method-assign]
        self._fastapi = app

        @app.get("/health")
        async def health() -> dict[str, Any]:
            """It is scoring. `stale`: it can't load a change. `cut_off`: PostgreSQL is away."""
            state, status = reloader.scorer.state, "stale" if reloader.problem else "ok"
            return {
                "status": "cut_off" if reloader.scorer.cut_off else status,
                "model_version": state.champion.version.version,
                "shadow_version": state.shadow and state.shadow.version.version,
            }

        @app.get("/ready", responses={503: {"description": "PostgreSQL is away"}})
        async def ready() -> Response:
            """For a proxy: whether it decides with all that the other scorers know."""
            cut_off = reloader.scorer.cut_off
            return JSONResponse({"ready": not cut_off}, 503 if cut_off else 200)

        @app.get("/metrics", response_class=PlainTextResponse)
        async def metrics(request: Request) -> Response:
            """In Prometheus's text format."""
            if status := self._refusal_status(dict(request.scope["headers"])):
                return JSONResponse({"detail": REFUSALS[status]}, status)
            return PlainTextResponse(self._metrics.text())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if not (handle := self._posts.get(path)):
            return await self._fastapi(scope, receive, send)
        started, status = time.perf_counter(), 200
        try:
            answer = await handle(await self._body(scope, receive))
        except Refused as refused:
            faults = [
                {"loc": ["body", *place], "msg": problem} for place, problem in refused.faults
            ]
            status, answer = refused.status, {"detail": faults or REFUSALS[refused.status]}
        except DatabaseError as error:
            log.error("Can't write the decision log: %s", error)
            status, answer = 503, {"detail": REFUSALS[503]}
        except Exception as error:  # its message, which a traceback shows, may hold a value
            log.error("%s failed with %s.", path, type(error).__name__)
            status, answer = 500, {"detail": "The scorer failed"}
        body = orjson.dumps(answer)
        headers = [_JSON, (b"content-length", b"%d" % len(body))]
        if status == 405:
            headers.append((b"allow", b"POST"))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        self._metrics.answered(path, status, time.perf_counter() - started)

    def _refusal_status(self, headers: dict[bytes, bytes]) -> int | None:
        """The status that refuses a request with these headers, if any."""
        if self._key:
            has_key = hmac.compare_digest(headers.get(b"authorization", b""), self._key)
            return None if has_key else 401
        # A web page can point its own name at loopback.
        host = headers.get(b"host", b"localhost").decode("latin-1")
        return None if is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]) else 400

    async def _body(self, scope: Scope, receive: Receive) -> bytes:
        headers = dict(scope["headers"])
        if scope.get("method") != "POST":
            raise Refused(405)
        if status := self._refusal_status(headers):
            raise Refused(status)
        # A web page can't declare JSON to another origin without asking first.
        if not headers.get(_JSON[0], b"").lower().startswith(_JSON[1]):
            raise Refused(415)
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
            if len(body) > MOST_BYTES:
                raise Refused(413)
        return body

    async def _score(self, body: bytes) -> object:
        contract = self._scorer.state.contract
        rows = _parsed(body, contract.transactions)
        if example.is_example(rows, contract.first_id):
            decisions = self._scorer.rehearse(rows)
        else:
            decisions = await self._queue.score(rows)
        answers = [
            {
                contract.id: made.id,
                "fraud_probability": made.fraud_probability,
                "decision": made.decision,
                "model_version": made.model_version,
                "reasons": made.reasons,
                "cause": made.cause,
                "rules": made.rules,
                "policy_version": made.policy_version,
            }
            for made in decisions
        ]
        return answers if isinstance(rows, list) else answers[0]

    async def _label(self, body: bytes) -> object:
        contract = self._scorer.state.contract
        rows = _parsed(body, contract.labels)
        return {"labels": 0 if example.is_example(rows, contract.id) else self._scorer.label(rows)}

    async def _list(self, path: str, body: bytes) -> object:
        _, shape, action = list_routes.ROUTES[path]
        request = _parsed(body, shape, tagged=False)
        return await asyncio.to_thread(
            list_routes.handle, self._layout, self._scorer, action, request
        )


def _parsed(body: bytes, shape: TypeAdapter[Any], tagged: bool = True) -> Any:
    """Validate a JSON body, or refuse it with its first 20 errors.

    A `tagged` shape takes one row or a list. Pydantic starts each error's location with the tag
    that says which, and that tag is left out of the answer.
    """
    try:
        return shape.validate_json(body)
    except ValidationError as error:
        found = error.errors(include_input=False, include_context=False, include_url=False)[:20]
        start = 1 if tagged else 0
        faults = [
            (fault["loc"][start:], fault["msg"].removeprefix("Value error, ")) for fault in found
        ]
        raise Refused(422, *faults) from None
