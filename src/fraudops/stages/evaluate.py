"""Choose the detector on validation rows, then report every pipeline on the test rows."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fraudops.config import fingerprint
from fraudops.config.layout import read_json, write_json
from fraudops.config.settings import DAY, Policy
from fraudops.decisions import policy
from fraudops.decisions.pricing import Pricing
from fraudops.decisions.terms import Terms
from fraudops.detector import reasons
from fraudops.detector.detector import BEST_TRIALS, HELD_OUT, IMPORTANCES, Detector, Manifest
from fraudops.detector.measures import measure
from fraudops.detector.member import Member
from fraudops.errors import InputError
from fraudops.evaluation import intervals
from fraudops.evaluation.metrics import Cases
from fraudops.evaluation.results import DataFacts, Estimate, LeaderboardEntry, Summary
from fraudops.features import screening
from fraudops.ledger.history import History
from fraudops.ledger.splits import sample
from fraudops.ledger.store import Ledger
from fraudops.report import page
from fraudops.report.days import Days
from fraudops.stages import Run
from fraudops.tuning import selection
from fraudops.tuning.attempt import require_one
from fraudops.tuning.dataset import Dataset, load_arrays
from fraudops.tuning.engine import HERE
from fraudops.tuning.folds import validation_rows

_WARM_TRIALS = 2


def main(run: Run) -> None:
    settings, dataset = run.settings, Dataset.load(run.path("preprocess"))
    results = {name: read_json(run.path("train", name, "result.json")) for name in run.recipes}
    require_one(results)
    snapshot = read_json(run.path("snapshot", "snapshot.json"))
    done = [name for name, result in results.items() if result["status"] == "done"]
    margins = {name: load_arrays(run.path("train", name)) for name in done}
    checked, folds = zip(
        *validation_rows(dataset, settings.search.fold_rows, settings.seed), strict=True
    )
    validated = {name: margins[name]["validation"] for name in done}
    candidates = selection.rank(validated, list(folds))
    out = run.output("evaluate")
    ledger = Ledger(run.layout.ledger)
    pricing = Pricing.of(settings, ledger)
    detector = _detector(run, dataset, next(iter(candidates.values())), pricing.flat_policy)
    detector.save(out / "detector")

    rows = dataset.splits.tests[0].check
    cases = replace(dataset.cases[rows], card=intervals.units(dataset.episodes(rows)))
    draws = intervals.draw(cases.card, settings.seed)
    terms = Terms(pricing.of_ledger_rows(ledger, settings, dataset.arrival[rows]))
    tested = {name: margins[name]["test"] for name in done}
    scores = {name: candidate.blend.probability(tested) for name, candidate in candidates.items()}

    def figures(name: str) -> dict[str, Estimate]:
        return _tested(cases, scores[name], draws, candidates[name], settings.policy, terms)

    on_test = dict(zip(candidates, HERE.map(figures, candidates), strict=True))
    digests = {name: _digest(run, dataset, one, margins) for name, one in candidates.items()}
    # Other costs give the same detector other money figures, and so a result of its own.
    costs = hashlib.sha256(settings.policy.model_dump_json().encode()).hexdigest()[:8]
    leaderboard: list[LeaderboardEntry] = [
        {
            "pipeline": name,
            "validation_ap": candidate.ap,
            "threshold": candidate.threshold,
            "test": on_test[name],
            "members": {member: part.share for member, part in candidate.blend.parts.items()},
            "params": results.get(name, {}).get("params", {}),
            "trials": results.get(name, {}).get("trials", []),
            "digest": digests[name],
            "started": min(results[member]["started"] for member in candidate.blend.parts),
            "seconds": sum(results[member]["seconds"] for member in candidate.blend.parts),
            "key": f"{digests[name]}-{costs}",
        }
        for name, candidate in candidates.items()
    ]
    validation = (
        np.concatenate(checked),
        detector.manifest.blend.probability(validated),
        np.concatenate([fold.weight for fold in folds]),
    )
    test = (rows, next(iter(scores.values())), cases.weight)
    _keep_for_later(run, dataset, validation, test, results)
    decision = policy.simulated(cases, test[1], settings.policy, detector.manifest.traffic, terms)
    alerted = decision != policy.APPROVE
    checks = read_json(run.path("validation.json"))
    summary: Summary = {
        "leaderboard": leaderboard,
        "not_trained": {name: result for name, result in results.items() if name not in done},
        "left_out": dataset.left_out
        | dict.fromkeys(snapshot["lapsed"], "later transactions came without it"),
        "findings": list(dataset.findings),
        "data": _data_facts(dataset, cases, warnings=sum(not one["passed"] for one in checks)),
        "segment": page.by_segment(_segment(run, dataset, rows), cases, alerted),
        "costs": pricing.flat_policy.model_dump(),
        "libraries": fingerprint.libraries(),
    }
    write_json(out / "summary.json", summary)
    best = leaderboard[0]["test"]
    write_json(run.path("metrics.json"), {name: best[name]["value"] for name in best})
    importance = _importance(detector, dataset)
    write_json(out / "detector" / IMPORTANCES, importance)
    evidence = page.Evidence(
        cases=cases,
        draws=draws,
        scores=scores,
        alerted=alerted,
        prices=terms.prices,
        manifest=detector.manifest,
        importance=importance,
        checks=checks,
    )
    page.write(summary, evidence, out)


def _tested(
    cases: Cases,
    score: np.ndarray,
    draws: np.ndarray,
    chosen: selection.Candidate,
    costs: Policy,
    terms: Terms,
) -> dict[str, Estimate]:
    samples = measure(cases, score, draws, chosen.threshold, chosen.traffic, costs, terms=terms)
    payments = intervals.total(cases, np.ones(len(score)), draws)
    samples["alert_rate"] = (samples["reviews"] + samples["declines"]) / np.maximum(payments, 1)
    return intervals.estimates(samples)


def _detector(run: Run, dataset: Dataset, chosen: selection.Candidate, costs: Policy) -> Detector:
    test = dataset.splits.tests[0]
    legit = test.fit[dataset.as_of(test.fit_as_of).cases.label[test.fit] == 0]
    manifest = Manifest(
        spec=dataset.spec,
        blend=chosen.blend,
        policy=costs,
        traffic=chosen.traffic,
        typical=reasons.Typical.of(dataset.features[legit[-20_000:]]),
        card_columns=Ledger(run.layout.ledger).cards.columns,
    )
    members = {name: Member.load(run.path("train", name, "member")) for name in chosen.blend.parts}
    return Detector(manifest, members)


def _keep_for_later(
    run: Run,
    dataset: Dataset,
    validation: tuple[np.ndarray, np.ndarray, np.ndarray],
    test: tuple[np.ndarray, np.ndarray, np.ndarray],
    results: dict[str, dict[str, Any]],
) -> None:
    """What the monitor, the gate and the next search need to know of the detector."""
    folder = run.path("evaluate", "detector")
    arrays: dict[str, Any] = {}
    for part, (rows, probability, weight) in {"validation": validation, "test": test}.items():
        arrays[f"{part}_row"] = dataset.arrival[rows]
        arrays |= {f"{part}_probability": probability, f"{part}_weight": weight}
    np.savez_compressed(folder / HELD_OUT, **arrays)
    best = {}
    for name, result in results.items():
        complete = [t for t in result.get("trials", []) if t["state"] == "complete"]
        best[name] = [t["params"] for t in sorted(complete, key=lambda t: -t["ap"])[:_WARM_TRIALS]]
    write_json(folder / BEST_TRIALS, best)


def _digest(
    run: Run, dataset: Dataset, candidate: selection.Candidate, margins: dict[str, Any]
) -> str:
    """Names what was learnt. Model files won't do: some differ between identical fits."""
    digest = hashlib.sha256(dataset.spec.model_dump_json().encode())
    digest.update(candidate.blend.model_dump_json().encode())
    for name in candidate.blend.parts:
        digest.update(margins[name]["test"].tobytes())
        digest.update(run.path("train", name, "member", "member.json").read_bytes())
    digest.update(dataset.cases.label.tobytes())
    return digest.hexdigest()[:16]


def _data_facts(dataset: Dataset, test: Cases, warnings: int) -> DataFacts:
    timed, learnt = bool(dataset.spec.roles.time), dataset.splits.final
    days, time = Days.of(dataset.spec), dataset.cases.time[learnt]
    weight = dataset.pool_weight[learnt]
    return {
        "rows": round(weight.sum()),
        "frauds": round(weight @ dataset.cases.label[learnt]),
        "since": days.name(time.min()) if timed else None,
        "through": days.name(time.max()) if timed else None,
        "features": len(dataset.spec.features()),
        "split": "by time" if timed else "stratified",
        "test_rows": len(test.label),
        "test_frauds": int(test.label.sum()),
        "test_period": days.period(test.time.min(), test.time.max()) if timed else None,
        "test_days": float(np.ptp(test.time) / DAY) or None,
        "warnings": warnings,
    }


def _importance(detector: Detector, dataset: Dataset) -> dict[str, float]:
    """How far each topic moves the log-odds of a fraud, on average."""
    rows = dataset.splits.tests[0].check
    frauds = rows[dataset.cases.label[rows] == 1]
    frauds = dataset.features[frauds[sample(np.ones(len(frauds), int), 300, seed=0)[0]]]
    effects = detector.explainer.effects(detector.logit, frauds)
    return dict(zip(detector.explainer.topics, np.abs(effects).mean(axis=0).tolist(), strict=True))


def _segment(run: Run, dataset: Dataset, rows: np.ndarray) -> pd.Series | None:
    name = run.settings.report.segment
    if dataset.left_out.get(str(name)) in screening.PRIVATE:
        raise InputError(f"params.yaml: report.segment: no report may show the values of {name!r}.")
    if not name:
        amount = run.settings.data.amount
        return pd.Series(dataset.cases.amount[rows], name=amount) if amount else None
    found, wanted = [], dataset.arrival[rows]
    for folder in History.parts(run.path("snapshot")):
        part = History.load(folder, run.settings.data, [name])
        found.append(part.table[name].set_axis(part.arrival)[np.isin(part.arrival, wanted)])
    return pd.concat(found)[wanted].reset_index(drop=True)
