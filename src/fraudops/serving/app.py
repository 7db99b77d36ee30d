"""The routes, their guards and their OpenAPI description."""

import hmac
import ipaddress
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

import orjson
import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect

from fraudops.serving.contract import MOST_BYTES, MOST_ROWS
from fraudops.serving.keeper import Keeper
from fraudops.serving.scorer import Refused

log = logging.getLogger(__name__)
_SECONDS = (0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2)
_PROBABILITIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9)
_REFUSALS = {
    400: "The Host header is not this machine's",
    401: "The API key is missing or wrong",
    413: f"The body is over {MOST_BYTES:,} bytes",
    415: "The body is not declared as application/json",
    422: f"A field is missing or wrong, or the list is over {MOST_ROWS:,} long",
    503: "The request could not be recorded, so it had no effect",
}

Handler = Callable[[Request], Awaitable[Response]]


class _Refusal(Exception):
    def __init__(self, status: int, detail: object = None) -> None:
        self.status, self.detail = status, detail or _REFUSALS[status]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _json(content: object, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


class _Metrics:
    def __init__(self, keeper: Keeper) -> None:
        self.registry = prometheus.CollectorRegistry()
        own: dict[str, Any] = {"namespace": "fraudops", "registry": self.registry}
        self.requests = prometheus.Counter("requests", "Answered", ["route", "status"], **own)
        self.seconds = prometheus.Histogram(
            "request_seconds", "Time to answer", ["route"], buckets=_SECONDS, **own
        )
        self.decisions = prometheus.Counter("decisions", "Made", ["decision", "version"], **own)
        self.probability = prometheus.Histogram(
            "probability", "Of fraud", ["role"], buckets=_PROBABILITIES, **own
        )
        live = prometheus.Gauge("model_version", "The champion that is serving", **own)
        live.set_function(lambda: keeper.scorer.state.champion.version.version)
        failing = prometheus.Gauge("update_failing", "1 while a change can't be loaded", **own)
        failing.set_function(lambda: keeper.problem is not None)
        prometheus.ProcessCollector(registry=self.registry)


def create(keeper: Keeper, key: str | None) -> FastAPI:
    # ReDoc's page would fetch a logo from its makers.
    app = FastAPIOffline(title="fraudops", version=version("fraudops"), redoc_url=None)
    scorer, metrics = keeper.scorer, _Metrics(keeper)

    def admit(request: Request) -> None:
        if key:
            given = request.headers.get("authorization", "").removeprefix("Bearer ")
            if not hmac.compare_digest(given.encode(), key.encode()):
                raise _Refusal(401)
        elif not is_loopback(_host(request)):  # as when a web page rebinds its name to loopback
            raise _Refusal(400)

    def guarded(method: str, path: str) -> Callable[[Handler], None]:
        seconds = metrics.seconds.labels(path)

        def register(handler: Handler) -> None:
            async def route(request: Request) -> Response:
                started = time.perf_counter()
                try:
                    admit(request)
                    response = await handler(request)
                except _Refusal as refusal:
                    response = _json({"detail": refusal.detail}, refusal.status)
                except sqlite3.Error as error:
                    log.error("Can't write the record of decisions: %s", error)
                    response = _json({"detail": _REFUSALS[503]}, 503)
                except Exception as error:  # its message, which a traceback shows, may hold a value
                    log.error("%s failed with %s.", path, type(error).__name__)
                    response = _json({"detail": "The scorer failed"}, 500)
                metrics.requests.labels(path, response.status_code).inc()
                seconds.observe(time.perf_counter() - started)
                return response

            describe: Any = {"name": handler.__name__, "description": handler.__doc__}
            app.add_api_route(path, route, methods=[method], **describe)

        return register

    @guarded("POST", "/score")
    async def score(request: Request) -> Response:
        """Decide a transaction, or a list. A repeated id gets its first answer, and counts once."""
        body = await _body(request, scorer.state.contract.transactions)
        decisions, new = _each(scorer.score, body)
        for made in new:
            metrics.decisions.labels(made.decision, made.model_version).inc()
            metrics.probability.labels("champion").observe(made.fraud_probability)
            if made.shadow_probability is not None:
                metrics.probability.labels("shadow").observe(made.shadow_probability)
        id = scorer.state.contract.id
        answers = [
            {
                id: made.id,
                "fraud_probability": made.fraud_probability,
                "decision": made.decision,
                "model_version": made.model_version,
                "reasons": made.reasons,
            }
            for made in decisions
        ]
        return _json(answers if isinstance(body, list) else answers[0])

    @guarded("POST", "/labels")
    async def labels(request: Request) -> Response:
        """Label recent transactions. Another label for the same one reverses the first."""
        body = await _body(request, scorer.state.contract.labels)
        return _json({"labels": _each(scorer.label, body)})

    @guarded("GET", "/metrics")
    async def prometheus_metrics(request: Request) -> Response:
        """In Prometheus's text format."""
        text = prometheus.generate_latest(metrics.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """`stale` means that it is scoring, but can't load a change of the workspace."""
        state = scorer.state
        return {
            "status": "stale" if keeper.problem else "ok",
            "model_version": state.champion.version.version,
            "shadow_version": state.shadow and state.shadow.version.version,
        }

    app.openapi = lambda: _described(app, keeper, key)  # type: ignore[method-assign]
    return app


def _host(request: Request) -> str:
    host = request.headers.get("host", "localhost")
    return host if host.endswith("]") else host.rsplit(":", 1)[0]


async def _body(request: Request, shape: TypeAdapter[Any]) -> Any:
    # A web page can't declare JSON to another origin without asking first.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise _Refusal(415)
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > MOST_BYTES:
                raise _Refusal(413)
        return shape.validate_json(content)
    except ClientDisconnect:
        raise _Refusal(422, "The body was cut short") from None
    except ValidationError as error:
        faults = error.errors(include_input=False, include_context=False, include_url=False)[:20]
        raise _Refusal(422, [_fault(f["loc"][1:], f["msg"]) for f in faults]) from None


def _fault(place: Any, problem: str) -> dict[str, Any]:
    return {"loc": ["body", *place], "msg": problem.removeprefix("Value error, ")}


def _each(act: Callable[[list[Any]], Any], body: Any) -> Any:
    try:
        return act(body if isinstance(body, list) else [body])
    except Refused as refused:
        place = [refused.row] * isinstance(body, list) + [refused.field]
        raise _Refusal(refused.status, [_fault(place, refused.problem)]) from None


def _described(app: FastAPI, keeper: Keeper, key: str | None) -> dict[str, Any]:
    """Made on demand, because a new champion may read other columns."""
    spec, contract = (
        get_openapi(title=app.title, version=app.version, routes=app.routes),
        keeper.scorer.state.contract,
    )
    shapes = {
        "transactions": contract.transactions,
        "labels": contract.labels,
        "answers": contract.answers,
    }
    schemas, shared = TypeAdapter.json_schemas(
        [(name, "validation", shape) for name, shape in shapes.items()],
        ref_template="#/components/schemas/{model}",
    )
    content = {n: {"content": {"application/json": {"schema": s}}} for (n, _), s in schemas.items()}
    spec["components"] = {"schemas": shared["$defs"]}
    operations = {path: next(iter(methods.values())) for path, methods in spec["paths"].items()}
    for path, body in (("/score", "transactions"), ("/labels", "labels")):
        operations[path]["requestBody"] = {"required": True, **content[body]}
        operations[path]["responses"] |= {str(s): {"description": d} for s, d in _REFUSALS.items()}
    operations["/score"]["responses"]["200"] |= content["answers"]
    operations["/score"]["responses"]["409"] = {"description": "An id is another transaction's"}
    operations["/labels"]["responses"]["404"] = {"description": "An id is not a recent one"}
    operations["/metrics"]["responses"]["200"]["content"] = {"text/plain": {}}
    if key:
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in ("/score", "/labels", "/metrics"):
            operations[path]["security"] = [{"key": []}]
    return spec
