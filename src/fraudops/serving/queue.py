"""Requests that wait together are decided as one batch, and recorded in one commit."""

import asyncio
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from fraudops.ledger.database import DatabaseUnavailable
from fraudops.ledger.decision_log import Decision
from fraudops.serving.contract import MOST_ROWS
from fraudops.serving.payments import Body
from fraudops.serving.scorer import Scorer


@dataclass(slots=True)
class _Request:
    body: Body
    outcome: list[Decision] | Exception | None = None


class Queue:
    """Batches the waiting requests for a scorer, and calls `decided` with each new decision."""

    def __init__(self, scorer: Scorer, decided: Callable[[Decision], None]) -> None:
        self._scorer, self._decided = scorer, decided
        self._waiting: list[_Request] = []

    async def score(self, body: Body) -> list[Decision]:
        """A decision for each of the body's payments, once it is recorded."""
        request = _Request(body)
        self._waiting.append(request)
        await asyncio.sleep(0)  # the requests that have already come join; none is waited for
        while request.outcome is None:
            # Only so many, or the first to come would wait for all the others.
            rows = accumulate(
                len(waiting.body) if isinstance(waiting.body, list) else 1
                for waiting in self._waiting
            )
            count = max(1, bisect(list(rows), MOST_ROWS))
            batch, self._waiting = self._waiting[:count], self._waiting[count:]
            self._settle(batch)
        if isinstance(request.outcome, Exception):
            raise request.outcome
        return request.outcome or []

    def _settle(self, batch: list[_Request]) -> None:
        try:
            answers, new = self._scorer.score([request.body for request in batch])
        except Exception as error:
            if len(batch) == 1 or isinstance(error, DatabaseUnavailable):  # no request's fault
                for request in batch:
                    request.outcome = error
            else:  # it left no trace, and one request's fault must not cost the others
                for request in batch:
                    self._settle([request])
            return
        for request, decisions in zip(batch, answers, strict=True):
            request.outcome = decisions
        for made in new:
            self._decided(made)
