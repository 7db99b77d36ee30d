"""Checking what a file holds against its model, with a message that names the first fault."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from fraudops.config.formats import Format
from fraudops.config.yaml_files import read_yaml
from fraudops.errors import InputError


def parse[Model: BaseModel](model: type[Model], content: Any, source: str) -> Model:
    """Check content against a model, and raise InputError for its first fault.

    Args:
        model: The Pydantic model.
        content: What was read from YAML or JSON.
        source: What the message calls it, such as "params.yaml".
    """
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            problem = "There is no such setting."
        raise InputError(": ".join(filter(None, [source, where, problem]))) from None


def load_yaml[Model: BaseModel](
    model: type[Model], path: Path, stored_as: Format | None = None
) -> Model:
    """Read a YAML file as a model, after any migrations of the format that it is `stored_as`."""
    content = read_yaml(path)
    return parse(model, stored_as.migrate(content) if stored_as else content, path.name)
