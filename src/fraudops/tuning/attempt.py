"""One pipeline's failure is reported, and doesn't cost the others their results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fraudops.errors import FraudopsError

log = logging.getLogger(__name__)


@contextmanager
def attempt(name: str, seconds: float) -> Iterator[dict[str, Any]]:
    """Keep an error in the block from ending the run.

    Args:
        name: The pipeline's.
        seconds: Its share of the budget. With none, the block should do nothing.

    Yields:
        The stage's result, for the block to add to. Its `status` is `done`, `skipped` or, after an
        error, `failed`. The last two have a `reason`.
    """
    result = {"status": "done"}
    if not seconds:
        result = {"status": "skipped", "reason": "no time in the budget"}
    try:
        yield result
    except OSError:
        raise  # a full disk is every pipeline's problem
    except Exception as error:  # the model may be the user's own code
        if type(error.__cause__ or error).__module__.startswith(("sqlalchemy", "psycopg2")):
            raise FraudopsError("team.optuna_database failed. Run again to go on.") from error
        kind = "" if isinstance(error, FraudopsError) else f"{type(error).__name__}: "
        result.update(status="failed", reason=f"{kind}{error}")
        log.warning("Pipeline %s failed. %s", name, result["reason"])


def require_one(results: dict[str, dict[str, Any]]) -> None:
    if not any(result["status"] == "done" for result in results.values()):
        reasons = (f"  {name}: {result['reason']}" for name, result in results.items())
        raise FraudopsError("\n".join(["No pipeline gave a model.", *reasons]))
