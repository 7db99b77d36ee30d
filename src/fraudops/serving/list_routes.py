"""The HTTP routes for lists. Values travel in bodies, as an address may be logged."""

from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, TypeAdapter

from fraudops.config.layout import Layout
from fraudops.decisions.list_editor import ListEditor
from fraudops.decisions.lists import Lists
from fraudops.errors import InputError
from fraudops.serving.contract import Refused
from fraudops.serving.scorer import Scorer

_SHOWN = 1000


class ListValues(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, Field(examples=["stolen"])]
    values: Annotated[list[str | StrictInt], Field(examples=[["C0000042"]])] = []


class ListAddition(ListValues):
    until: Annotated[str | float | None, Field(description="A time, or such as 30d.")] = None
    note: str = ""


Action = Callable[[ListEditor, Any], dict[str, Any]]
ROUTES: dict[str, tuple[str, TypeAdapter[Any], Action]] = {
    "/lists/add": (
        "Add values to a list. They count from the next request.",
        TypeAdapter(ListAddition),
        lambda editor, body: editor.add(body.name, body.values, body.until, body.note),
    ),
    "/lists/remove": (
        "Remove values from a list.",
        TypeAdapter(ListValues),
        lambda editor, body: editor.remove(body.name, body.values),
    ),
    "/lists/show": (
        "A list's size, and the entries of these values or else the newest 1,000.",
        TypeAdapter(ListValues),
        lambda editor, body: editor.show(body.name, body.values, _SHOWN),
    ),
}


def handle(layout: Layout, scorer: Scorer, action: Action, body: object) -> dict[str, Any]:
    """Run a route's action on the lists. It can be slow, so call it off the event loop."""
    with scorer.lock:
        state, now = scorer.state, scorer.state.past.clock.now([])
    roles = state.settings.data
    time_kind = state.rules.book.pricing.kinds.get(roles.time or "")
    try:
        with closing(Lists.of(layout, state.settings)) as lists:
            return action(ListEditor(lists, roles, time_kind, now), body)
    except InputError as error:
        raise Refused(422, ([], str(error))) from None
