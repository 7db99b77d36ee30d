"""What a manager asks of a detector: money, workload, and good customers turned away."""

from dataclasses import dataclass
from typing import Self, cast

from fraudops.evaluation.results import Estimate, Summary
from fraudops.registry.versions import Judgement
from fraudops.report.days import dates

_MANY_ALERTS = 0.25  # of payments
_CELLS = ("tn", "fp", "fn", "tp")


@dataclass(frozen=True)
class Overview:
    """A detector's figures on some labelled rows, as `measure` names them.

    Attributes:
        totals: Over all the rows.
        period: Their dates, if they have times.
        days: How long they span, if they have times.
        review_cost: What a review was counted at.
    """

    totals: dict[str, Estimate]
    period: str | None
    days: float | None
    review_cost: float

    @classmethod
    def at_the_gate(cls, judgement: Judgement | None, role: str) -> Self | None:
        """The figures of the "champion" or "challenger", if the gate had rows new to both."""
        if not (judgement and judgement.basis == "new_data" and judgement.figures):
            return None
        period = dates(judgement.start, judgement.end)
        totals = cast(dict[str, Estimate], judgement.figures[role])
        return cls(totals, period, judgement.days, judgement.review_cost)

    @classmethod
    def in_the_test(cls, summary: Summary) -> Self:
        """The chosen pipeline's figures on the test rows."""
        data, review_cost = summary["data"], summary["costs"]["review_cost"]
        totals = summary["leaderboard"][0]["test"]
        return cls(totals, data["test_period"], data["test_days"], review_cost)

    @property
    def daily(self) -> bool:
        """Whether figures are given by the day. Those of less than a day stay totals."""
        return (self.days or 0) >= 1

    @property
    def unit(self) -> str:
        return "a day" if self.daily else "in all"

    def rate(self, name: str) -> Estimate:
        """A total, in the `unit`."""
        total = self.totals[name]
        return Estimate(
            value=self._per_unit(total["value"]),
            low=self._per_unit(total["low"]),
            high=self._per_unit(total["high"]),
        )

    @property
    def payments(self) -> float:
        return sum(self.totals[cell]["value"] for cell in _CELLS)

    @property
    def frauds(self) -> float:
        return self.totals["tp"]["value"] + self.totals["fn"]["value"]

    def share(self, name: str) -> float:
        """A total, as a share of all the payments."""
        return self.totals[name]["value"] / self.payments

    @property
    def costs(self) -> dict[str, float]:
        """Fraud let through, reviews and wrong declines together, under each way of deciding."""
        fraud, saved = (self.totals[name]["value"] for name in ("fraud_amount", "money_saved"))
        totals = {
            "This detector": fraud - saved,
            "Approving everything": fraud,
            "Reviewing everything": self.payments * self.review_cost,
        }
        return {way: self._per_unit(total) for way, total in totals.items()}

    @property
    def doubts(self) -> list[str]:
        """A sentence for each reason why the detector may not be worth running."""
        ours, *_ = self.costs.values()
        doubts = [f"{way} would cost less." for way, cost in self.costs.items() if cost < ours]
        if not doubts and self.totals["money_saved"]["low"] <= 0:
            doubts.append("These rows can't tell its saving from none.")
        alerts = self.share("reviews") + self.share("declines")
        if alerts > max(_MANY_ALERTS, 2 * self.frauds / self.payments):
            doubts.append(f"It alerts on {alerts:.0%} of payments: check the costs in params.yaml.")
        return doubts

    def _per_unit(self, total: float) -> float:
        return total / self.days if self.days and self.daily else total
