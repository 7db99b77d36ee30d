"""mlruns/registry.json: the registered detectors, which one is live, and how it came to be.

MLflow's registry mirrors it. Scoring reads only this file, so it needs neither MLflow nor a lock.
"""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self

from fraudops.config.formats import Format
from fraudops.config.layout import Layout, read_json, timestamp, write_json
from fraudops.config.parsing import parse
from fraudops.config.settings import Strict
from fraudops.errors import InputError

# Format 2 only adds: changes made in MLflow, and the dates and figures of a judgement.
FORMAT = Format("The registry", 2, (dict,))


class Version(Strict):
    """A registered detector."""

    version: int
    digest: str  # of what the detector learnt; its folder's name
    pipeline: str
    data_hash: str
    ledger: str  # the ledger's stamp when it was trained
    frauds: int  # how many were known then
    trained_at: int  # "now" at that time, on the transactions' clock
    trained_through: int  # the newest labelled row that it saw, on the same clock
    registered_at: str
    threshold: float
    validation_ap: float
    test_ap: float

    def folder(self, layout: Layout) -> Path:
        """The folder for `Detector.load`."""
        return model_folder(layout, self.digest) / "data" / "detector"

    def results(self, layout: Layout) -> Path:
        """What its report is made from. The first release kept none."""
        return model_folder(layout, self.digest) / "results"


def model_folder(layout: Layout, digest: str) -> Path:
    """An MLflow model, which holds the detector as its data."""
    return layout.mlruns / "detectors" / digest


class Judgement(Strict):
    """What the gate made of a challenger."""

    champion: int
    challenger: int
    ledger: str
    outcome: Literal["better", "worse", "not_enough_evidence"]
    summary: str
    basis: Literal["new_data", "validation"]
    rows: int
    frauds: int
    gains: dict[str, dict[str, float]] = {}  # per metric: champion, challenger, gain, error
    start: str | None = None  # of its rows, if they have times
    end: str | None = None
    days: float | None = None
    review_cost: float = 0  # that the money was counted with
    # For the champion and the challenger, each metric's value with its interval.
    figures: dict[str, dict[str, dict[str, float]]] = {}


class Change(Strict):
    """One change of champion."""

    time: str
    action: Literal["first", "gate", "promote", "rollback", "mlflow"]
    champion: int
    previous: int | None
    data_hash: str  # of the new champion's training data
    evidence: Judgement | None

    @property
    def when(self) -> str:
        return f"{self.time[:10]} {self.time[11:16]} UTC"


class Registry(Strict):
    """The registry's contents. It is frozen: each `after_` method gives a changed copy.

    >>> Registry.update(layout, Registry.after_rollback).champion
    1
    """

    format: int = FORMAT.number
    champion: int | None = None
    challenger: int | None = None
    versions: tuple[Version, ...] = ()
    changes: tuple[Change, ...] = ()
    judgement: Judgement | None = None  # of the present challenger

    @staticmethod
    def path(layout: Layout) -> Path:
        return layout.mlruns / "registry.json"

    @classmethod
    def load(cls, layout: Layout) -> Self:
        """The workspace's registry, which is empty before the first run."""
        path = cls.path(layout)
        if not path.exists():
            return cls()
        return parse(cls, FORMAT.migrate(read_json(path)), FORMAT.store)

    @classmethod
    def update(cls, layout: Layout, change: Callable[[Self], Self]) -> Self:
        """Apply a change to the stored registry, and give the result.

        It has a lock of its own, so that a rollback never waits for a training run.
        """
        from filelock import FileLock

        layout.local.mkdir(exist_ok=True)
        with FileLock(layout.local / "registry.lock"):
            before = cls.load(layout)
            after = change(before)
            if after != before:
                write_json(cls.path(layout), after.model_dump(mode="json"))
        return after

    def find(self, model: str | int | None) -> Version | None:
        """The version with this number, or the "champion" or "challenger", if there is one."""
        number = {"champion": self.champion, "challenger": self.challenger}.get(str(model), model)
        return next((v for v in self.versions if str(v.version) == str(number)), None)

    def with_digest(self, digest: str) -> Version | None:
        return next((version for version in self.versions if version.digest == digest), None)

    def require(self, model: str | int) -> Version:
        """As `find`, but it raises InputError if there is none."""
        if found := self.find(model):
            return found
        hint = "See `fraudops status`." if self.versions else "Train one with `fraudops run`."
        raise InputError(f"This workspace has no {model!r} detector. {hint}")

    @property
    def aliases(self) -> dict[str, Version | None]:
        return {alias: self.find(alias) for alias in ("champion", "challenger")}

    @property
    def history(self) -> str:
        """A fingerprint of the versions and the changes of champion so far, with their counts.

        Both lists only ever grow, so it tells whether one copy of a registry descends from another.
        """
        return self._history(len(self.versions), len(self.changes))

    def follows(self, history: str) -> bool:
        """Whether this registry has that `history`, or once had it."""
        counts = re.match(r"(\d+)-(\d+)-", history)
        return bool(counts and self._history(int(counts[1]), int(counts[2])) == history)

    def champion_at(self, history: str) -> int | None:
        """The champion when the registry had that history, if it ever did."""
        changes = self.changes[: int(history.split("-")[1])] if self.follows(history) else ()
        return changes[-1].champion if changes else None

    def _history(self, versions: int, changes: int) -> str:
        events = [version.digest for version in self.versions[:versions]]
        events += [f"{c.time} {c.action} {c.champion}" for c in self.changes[:changes]]
        return f"{versions}-{changes}-{hashlib.sha256(repr(events).encode()).hexdigest()[:16]}"

    def predecessor(self, ledger: str) -> Version | None:
        """The last champion that was trained before the ledger had this stamp."""
        champions = (self.require(change.champion) for change in reversed(self.changes))
        return next((version for version in champions if version.ledger != ledger), None)

    def after_registering(self, version: Version) -> Self:
        """With a newly trained version: the first becomes champion, and a later one challenger."""
        versions = self.versions if version in self.versions else (*self.versions, version)
        known = self.model_copy(update={"versions": versions})
        if self.champion is None:
            return known._after_promotion(version.version, "first", None)
        challenger = None if self.champion == version.version else version.version
        if challenger == self.challenger:
            return known
        return known.model_copy(update={"challenger": challenger, "judgement": None})

    def after_judgement(
        self, judgement: Judgement, promote: Literal["gate", "promote"] | None
    ) -> Self:
        """With the gate's judgement on record, and perhaps acted on.

        Args:
            judgement: It is dropped if the champion or the challenger has changed meanwhile.
            promote: Who promotes the challenger: the "gate", a person by "promote", or nobody.
        """
        if (judgement.champion, judgement.challenger) != (self.champion, self.challenger):
            return self
        if promote:
            return self._after_promotion(judgement.challenger, promote, judgement)
        return self.model_copy(update={"judgement": judgement})

    def after_rollback(self) -> Self:
        """With one more promotion undone. The champion that leaves becomes the challenger."""
        champions: list[int] = []  # those that no rollback has undone
        for change in self.changes:
            if change.action == "rollback":
                champions.pop()
            else:
                champions.append(change.champion)
        if len(champions) < 2:
            raise InputError("There is no earlier champion to roll back to.")
        restored = self._after_promotion(champions[-2], "rollback", None)
        return restored.model_copy(update={"challenger": self.champion})

    def after_alias_move(self, alias: str, number: int | None) -> Self:
        """With an alias on the version where a person has put it in MLflow. None deletes it."""
        if number == getattr(self, alias):
            return self
        if alias == "challenger":
            if number == self.champion:
                raise InputError("the champion can't be its own challenger")
            return self.model_copy(update={"challenger": number, "judgement": None})
        number = self.require(str(number)).version
        if number == self.challenger:
            return self._after_promotion(number, "mlflow", self.judgement)
        going_back = number < (self.champion or 0)  # which is a rollback in all but name
        challenger = self.challenger or (self.champion if going_back else None)
        return self._after_promotion(number, "mlflow", None).model_copy(
            update={"challenger": challenger}
        )

    @property
    def rolled_back(self) -> bool:
        """Whether a person once took the challenger out of service. The gate respects that."""
        by_hand = (change for change in self.changes if change.action in ("rollback", "mlflow"))
        return any(change.previous == self.challenger for change in by_hand)

    def judgement_of(self, number: int) -> Judgement | None:
        """The gate's newest judgement of this version as a challenger, if one is on record."""
        judgements = [self.judgement, *(change.evidence for change in reversed(self.changes))]
        return next((j for j in judgements if j and j.challenger == number), None)

    def status_of(self, number: int) -> str:
        """Whether a version is live, and since when, in a few words."""
        if number == self.champion:
            return f"live since {self.changes[-1].when}"
        role = "the challenger" if number == self.challenger else "not live"
        ended = next((c for c in reversed(self.changes) if c.previous == number), None)
        if not ended:
            return f"{role}; has never been live"
        how = (
            "rolled back" if ended.action == "rollback" else f"replaced by version {ended.champion}"
        )
        return f"{role}; {how} on {ended.when}"

    def _after_promotion(self, number: int, action: str, evidence: Judgement | None) -> Self:
        change = Change(
            time=timestamp(),
            action=action,
            champion=number,
            previous=self.champion,
            data_hash=self.require(number).data_hash,
            evidence=evidence,
        )
        roles = {"champion": number, "challenger": None, "judgement": None}
        return self.model_copy(update={**roles, "changes": (*self.changes, change)})

    def explanation(self) -> str:
        """Which detector is live, and why."""
        if not self.changes:
            return "No detector is live."
        last = self.changes[-1]
        evidence = last.evidence and last.evidence.summary
        why = {
            "first": "it is the first that was trained",
            "gate": f"the gate promoted it over version {last.previous}, as {evidence}",
            "promote": f"it was promoted by hand over version {last.previous}; {evidence}",
            "rollback": f"version {last.previous} was rolled back",
            "mlflow": f"the alias was moved to it from version {last.previous} in MLflow"
            + (f"; {evidence}" if evidence else ""),
        }
        text = f"Version {self.champion} is live: {why[last.action]}."
        if self.judgement:
            text += f" Version {self.challenger} is the challenger: {self.judgement.summary}."
            if self.judgement.outcome == "better":
                text += " It waits for `fraudops promote`."
        return text
