"""The `team` section of params.yaml: the servers and databases that people share."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

NAME = "fraudops"
ADDRESSES = (
    "mlflow",
    "mlflow_database",
    "prefect",
    "prefect_database",
    "optuna_database",
    "decisions_database",
)
_HOST = r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?"


# Neither message quotes the address, which may hold a password.
def _server(url: str) -> str:
    if not re.fullmatch(rf"https?://{_HOST}(/[\w./~-]*)?", url):
        raise ValueError(
            "Write it like http://host:5000, with no user or password. Those go in "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or PREFECT_API_AUTH_STRING."
        )
    return url.rstrip("/")


def _database(url: str) -> str:
    if not re.fullmatch(rf"postgresql://([\w.%-]+@)?{_HOST}/[\w.-]+", url):
        raise ValueError(
            "Write it like postgresql://user@host:5432/database, with no password or options. "
            "Those go in ~/.pgpass, or in PGPASSWORD, PGSSLMODE and the like."
        )
    return url


Server = Annotated[str, AfterValidator(_server)]
Database = Annotated[str, AfterValidator(_database)]


class Team(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    enabled: StrictBool = True
    name: str = Field(NAME, pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    mlflow: Server | None = None
    mlflow_database: Database | None = None
    prefect: Server | None = None
    prefect_database: Database | None = None
    optuna_database: Database | None = None
    decisions_database: Database | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_environment(cls, given: Any) -> Any:
        """Let FRAUDOPS_TEAM_* override the addresses, which differ inside a container."""
        given = given or {}
        if not isinstance(given, dict):
            return given
        if given.get("enabled") is False:
            return given | dict.fromkeys(ADDRESSES)
        variables = {key: os.environ.get(f"FRAUDOPS_TEAM_{key.upper()}") for key in ADDRESSES}
        return given | {key: url for key, url in variables.items() if url}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mlflow_database and not self.mlflow:
            raise ValueError("mlflow_database needs mlflow: the address of the server on it.")
        urls = [url for key, url in self if key.endswith("_database") and url]
        places = [re.split("[@/]", url)[-2:] for url in urls]
        if any(places.count(place) > 1 for place in places):
            raise ValueError(
                "MLflow, Prefect, Optuna and decisions each need a database of their own."
            )
        return self

    @property
    def prefect_api(self) -> str | None:
        return self.prefect and self.prefect.removesuffix("/api") + "/api"


def with_driver(database: str, driver: str = "psycopg2") -> str:
    """The address for SQLAlchemy, whose own choice of driver changes between its releases."""
    return database.replace("postgresql", f"postgresql+{driver}", 1)
