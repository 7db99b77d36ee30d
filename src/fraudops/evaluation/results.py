"""The types of the results that are stored as JSON, and shown by reports, MLflow and the CLI.

This module imports no library, so that showing a result costs no time.
"""

from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from fraudops.config.layout import read_json

# The metrics that the monitor compares with their earlier values, and their names in messages.
WATCHED = {
    "ap": "AP",
    "wide_recall": "recall at 5% false positives",  # the steadiest sign of fraud that it can't see
    "recall": "recall",
    "precision": "precision",
    "share_saved": "the share of fraud's money saved",
}
SUMMARY = "summary.json"


class Estimate(TypedDict):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Retraining(TypedDict):
    """Whether the monitor calls for a retraining, and why."""

    due: bool
    reason: str
    done: NotRequired[bool]  # added by `Workspace.monitor`


class Check(TypedDict):
    """The monitor's verdict on the champion, with its evidence."""

    verdict: str  # ok, drift, degraded or bad_data
    evidence: list[dict[str, Any]]  # each finding has a `kind`, a `name` and a `message`
    notes: list[str]
    now: str  # on the transactions' clock
    model_version: int
    performance: dict[str, Any]  # the fields of `monitoring.performance.Performance`, less `falls`
    decided: dict[str, Any] | None  # the fields of `monitoring.decisions.Decided`
    signals: list[dict[str, Any]]  # the fields of each `monitoring.drift.Signal`
    retrain: Retraining
    feed: NotRequired[str]  # running or stopped; added by `monitor`
    report: NotRequired[str]  # its path; added by `monitor`


class Trial(TypedDict):
    """One trial of a pipeline's search."""

    number: int
    state: str  # complete, pruned or fail
    ap: float  # on validation rows; only a complete trial is sure to have one
    params: dict[str, Any]
    started: float  # seconds since 1970
    seconds: float


class LeaderboardEntry(TypedDict):
    """One pipeline, or the blend of several."""

    pipeline: str
    validation_ap: float
    threshold: float  # with the best validation F1
    test: dict[str, Estimate]  # by metric
    members: dict[str, float]  # each pipeline's share of the blend
    params: dict[str, Any]
    trials: list[Trial]
    digest: str  # of what was learnt
    key: str  # the digest, and one of the costs that the money was counted with
    started: float  # seconds since 1970
    seconds: float


class DataFacts(TypedDict):
    """The rows that were trained and tested on. Dates are None if the rows have no times."""

    rows: int
    frauds: int
    since: str | None
    through: str | None
    features: int
    split: str  # "by time" or "stratified"
    test_rows: int
    test_frauds: int
    test_period: str | None
    test_days: float | None
    warnings: int  # expectations that didn't hold


class SegmentErrors(TypedDict):
    """Weighted counts of one segment's test rows."""

    fraud: float
    legit: float
    missed: float  # frauds with no alert
    bothered: float  # legitimate rows with one


class Segments(TypedDict):
    column: str
    rows: dict[str, SegmentErrors]  # by the column's value, or band of values


class Summary(TypedDict):
    """What the `evaluate` stage found."""

    leaderboard: list[LeaderboardEntry]  # the best on validation first
    not_trained: dict[str, dict[str, Any]]  # by pipeline: its `status` and the `reason`
    left_out: dict[str, str]  # by column: why it is no feature
    findings: list[str]
    data: DataFacts
    segment: Segments | None
    costs: dict[str, Any]
    libraries: dict[str, str]  # their versions


class PairedMetric(TypedDict):
    first: float
    second: float
    difference: Estimate  # first less second


class Comparison(TypedDict):
    """Two detectors on the test rows that they share."""

    first: str
    second: str
    rows: int
    frauds: int
    start: str | None
    end: str | None
    validation_ap: list[float]
    metrics: dict[str, PairedMetric]
    settings: dict[str, list[Any]]  # those that differ, with each one's value
    table: list[list[str]]  # the figures as text: name, first, second, difference, interval
    summary: str


class Formatted(NamedTuple):
    value: str
    low: str
    high: str


def formatted(estimate: Estimate, spec: str) -> Formatted:
    """An estimate's three numbers as text, by a format specification such as ".3f"."""
    numbers = estimate["value"], estimate["low"], estimate["high"]
    return Formatted(*(format(number, spec) for number in numbers))


def read_summary(results: Path) -> Summary:
    """The summary in a folder that `evaluate` wrote."""
    return read_json(results / SUMMARY)
