import numpy as np
import pytest
from support import edit, make

import fraudops
from fraudops.config.settings import DAY, Policy
from fraudops.decisions import policy
from fraudops.decisions.policy import APPROVE, DECLINE, REVIEW, Traffic
from fraudops.detector.calibration import Calibration, sigmoid
from fraudops.evaluation.metrics import Cases


@pytest.mark.parametrize(
    ("probability", "amount", "expected"),
    [
        (0.01, 100, APPROVE),
        (0.01, 1000, REVIEW),
        (0.5, 8, APPROVE),
        (0.5, 100, REVIEW),
        (0.95, 100, DECLINE),
        (0.95, -100, APPROVE),  # a refund
        (0.2, np.nan, REVIEW),
    ],
)
def test_the_decision_with_the_least_expected_cost_is_taken(probability, amount, expected):
    rows = (np.array([value]) for value in (probability, float(amount), 0))
    assert policy.decide(*rows, Policy(), Traffic())[0] == expected


def traffic(seed, rows=20_000):
    rng = np.random.default_rng(seed)
    probability, time = rng.beta(0.1, 2, rows), np.sort(rng.integers(10 * DAY, size=rows))
    label = (rng.random(rows) < probability).astype(int)
    return Cases(
        label, np.ones(rows), rng.lognormal(4, 1, rows), time, np.arange(rows)
    ), probability


def test_an_alert_budget_is_never_passed_and_goes_to_the_costliest_payments():
    costs, (cases, probability) = Policy(alert_budget=30), traffic(1)
    informed, first_come = (
        policy.decide(probability, cases.amount, cases.time, costs, known)
        for known in (Traffic.of(*traffic(0)), Traffic())
    )
    alerts = np.bincount(cases.time // DAY, informed != APPROVE)
    assert alerts.max() <= 30
    assert alerts.mean() > 24
    saved = [policy.savings(decision, cases, costs).sum() for decision in (informed, first_come)]
    assert saved[0] > 2 * saved[1]


def test_calibration_mends_a_distorted_score_and_keeps_its_ranking():
    cases, probability = traffic(2, rows=100_000)
    margin = np.arcsinh(np.log(probability + 1e-9) - np.log1p(-probability)) * 3 + 4
    mended = sigmoid(Calibration.fit(margin, cases.label, cases.weight)(margin))
    assert np.abs(mended - probability).mean() < 0.005
    assert (np.diff(mended[np.argsort(margin)]) >= 0).all()


def test_after_undersampling_probabilities_are_true_and_the_policy_beats_a_threshold(tmp_path):
    table = fraudops.simulate(900_000, days=140, seed=5, fraud_rate=0.02)
    past, future = table[:660_000], table[660_000:]  # frauds cluster, so a small table is noisy
    workspace = make(tmp_path, past, trials=1)
    edit(tmp_path / "pipelines/gbdt.yaml", resamplers=["undersample"])
    workspace.run()
    scored = workspace.score(future)
    assert scored["fraud_probability"].sum() == pytest.approx(future["is_fraud"].sum(), rel=0.1)

    def saved(stopped, costs):
        return (future["amount"] * future["is_fraud"])[stopped].sum() - costs

    wrong, decision = future["is_fraud"] == 0, scored["decision"]
    costs = 5 * (decision == "review").sum() + 50 * (wrong & (decision == "decline")).sum()
    flagged = scored["fraud_probability"] >= 0.5
    cheapest = min(5 * flagged.sum(), 50 * (wrong & flagged).sum())  # review them, or decline them
    assert saved(decision != "approve", costs) > saved(flagged, cheapest)


def test_weights_restore_the_true_fraud_rate_of_a_sampled_table(tmp_path):
    table = fraudops.simulate(120_000, seed=6, fraud_rate=0.02)
    table = table[["category", "channel", "abroad", "amount", "is_fraud"]].sample(
        frac=1, random_state=0
    )
    past, future = table[:80_000], table[80_000:]
    sampled = past[(past["is_fraud"] == 1) | (np.arange(len(past)) % 10 == 0)]
    workspace = make(tmp_path, sampled.assign(w=10 - 9 * sampled["is_fraud"]), trials=1, weight="w")
    workspace.run()
    predicted = workspace.score(future)["fraud_probability"].sum()
    assert predicted == pytest.approx(future["is_fraud"].sum(), rel=0.15)
