"""The API's description. It is made on demand, because a new champion may read other columns."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from fraudops.serving import example, list_routes
from fraudops.serving.contract import REFUSALS
from fraudops.serving.state import State


def describe(app: FastAPI, state: State, keyed: bool) -> dict[str, Any]:
    """The OpenAPI document, with examples that fit the champion."""
    contract = state.contract
    spec = get_openapi(title=app.title, version=app.version, routes=app.routes)
    shapes = {name: getattr(contract, name) for name in ("transactions", "labels", "answers")}
    shapes |= {path: shape for path, (_, shape, _) in list_routes.ROUTES.items()}
    schemas, shared = TypeAdapter.json_schemas(
        [(name, "validation", shape) for name, shape in shapes.items()],
        ref_template="#/components/schemas/{model}",
    )
    content = {
        name: {"content": {"application/json": {"schema": schema}}}
        for (name, _), schema in schemas.items()
    }
    for body, shown in {"transactions": example.payment, "labels": example.label}.items():
        content[body]["content"]["application/json"]["example"] = shown(state)
    spec["components"] = {"schemas": shared["$defs"]}
    refusals = {str(status): {"description": text} for status, text in REFUSALS.items()}

    def post(
        summary: str, description: str, body: str, responses: dict[str, Any]
    ) -> dict[str, Any]:
        words = {"summary": summary, "description": description}
        request = {"required": True, **content[body]}
        return {"post": {**words, "requestBody": request, "responses": responses | refusals}}

    but_the_example = f", unless it has the example's {contract.first_id}" * bool(contract.first_id)
    posts = {
        "/score": post(
            "Score",
            "Decide a transaction, or a list. A retry gets its first answer again. "
            f"Each is recorded and joins the ledger{but_the_example}.",
            "transactions",
            {
                "200": {"description": "In the order asked", **content["answers"]},
                "409": {"description": "An id is another transaction's"},
            },
        ),
        "/labels": post(
            "Label",
            "Label any transactions. Another label for the same one reverses the first.",
            "labels",
            {
                "200": {"description": "How many of the labels were news"},
                "404": {"description": "An id is no transaction's"},
            },
        ),
    }
    for path, (description, *_) in list_routes.ROUTES.items():
        title = f"Lists: {path.rpartition('/')[2]}"
        posts[path] = post(title, description, path, {"200": {"description": "The list"}})
    spec["paths"] = posts | spec["paths"]
    if keyed:
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for operations in (*posts.values(), spec["paths"]["/metrics"]):
            next(iter(operations.values()))["security"] = [{"key": []}]
    return spec
