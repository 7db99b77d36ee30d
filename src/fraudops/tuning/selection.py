"""Calibrating, blending and choosing among pipelines. Only validation rows come in here."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from fraudops.decisions.budget import Traffic
from fraudops.detector.blend import Blend, Part
from fraudops.detector.calibration import Calibration, log_loss
from fraudops.evaluation.metrics import Cases, average_precision, best_f1_threshold

BLEND = "blend"
_WEAKEST = 0.9  # of the best AP. The folds are small, so a weaker one falls further behind later.
_SMALLEST_SHARE = 0.1  # less isn't worth its scoring time


@dataclass(frozen=True)
class Candidate:
    blend: Blend
    ap: float  # the mean over the folds
    threshold: float  # the probability with the best F1
    traffic: Traffic


def rank(margins: dict[str, np.ndarray], folds: list[Cases]) -> dict[str, Candidate]:
    """Calibrate each pipeline, and blend those that help.

    Args:
        margins: By pipeline, its margins on all the folds' validation rows, end to end.
        folds: Those rows.

    Returns:
        Each pipeline and, if there is one, their blend, the best first.
    """
    columns = {name: [getattr(fold, name) for fold in folds] for name in vars(folds[0])}
    cases = Cases(**{name: np.concatenate(parts) for name, parts in columns.items()})
    bounds = np.cumsum([len(fold.label) for fold in folds])[:-1]
    curves = {name: Calibration.fit(m, cases.label, cases.weight) for name, m in margins.items()}

    def mix(shares: dict[str, float]) -> Blend:
        return Blend(parts={n: Part(share=s, calibration=curves[n]) for n, s in shares.items()})

    def judge(blend: Blend) -> Candidate:
        probability = blend.probability(margins)
        by_fold = zip(folds, np.split(blend.logit(margins), bounds), strict=True)
        ap = np.mean([average_precision(f.label, logit, f.weight) for f, logit in by_fold])
        threshold = best_f1_threshold(cases.label, probability, cases.weight)
        return Candidate(blend, float(ap), threshold, Traffic.of(cases, probability))

    candidates = {name: judge(mix({name: 1})) for name in margins}
    best = max(candidate.ap for candidate in candidates.values())
    strong = [name for name in margins if candidates[name].ap >= _WEAKEST * best]
    shares = _shares({name: curves[name](margins[name]) for name in strong}, cases)
    if len(shares) > 1:
        calibration = Calibration.fit(mix(shares).logit(margins), cases.label, cases.weight)
        candidates[BLEND] = judge(mix(shares).model_copy(update={"calibration": calibration}))
    return dict(sorted(candidates.items(), key=lambda item: -item[1].ap))


def _shares(logits: dict[str, np.ndarray], cases: Cases) -> dict[str, float]:
    """The mix with the least log loss, which is far steadier than the one with the best AP."""
    stacked = np.column_stack(list(logits.values()))
    weight = cases.weight / cases.weight[cases.label == 1].sum()
    pull = 10 / cases.label.sum()  # towards equal shares, the more so the fewer the frauds

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        loss, error = log_loss(stacked @ shares, cases.label, weight)
        return loss + pull * shares @ shares, error @ stacked + 2 * pull * shares

    shares = minimize(
        objective,
        np.full(len(logits), 1 / len(logits)),
        jac=True,
        bounds=[(0, 1)] * len(logits),
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
    ).x
    least = min(_SMALLEST_SHARE, shares.max())
    kept = {name: share for name, share in zip(logits, shares, strict=True) if share >= least}
    return {name: share / sum(kept.values()) for name, share in kept.items()}
