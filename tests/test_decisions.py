import numpy as np
import pytest
from support import edit, make

import fraudops
from fraudops.config.settings import DAY, Policy
from fraudops.decisions import costs, policy
from fraudops.decisions.budget import Traffic
from fraudops.decisions.policy import APPROVE, DECLINE, REVIEW, Scored
from fraudops.decisions.terms import Terms
from fraudops.detector.calibration import Calibration, sigmoid
from fraudops.evaluation.metrics import Cases
from fraudops.ledger.decided import ALERT_BUDGET, DECLINE_LIMIT, EXPLORATION


def decide(scored, limits, traffic):
    return policy.decide(scored, Terms.plain(limits), limits, traffic)


def named(rows):
    return [f"t{row}" for row in rows]


@pytest.mark.parametrize(
    ("probability", "amount", "expected"),
    [
        (0.01, 100, APPROVE),
        (0.01, 1000, REVIEW),
        (0.2, 8, APPROVE),
        (0.975, 1, DECLINE),  # a card that is being tested
        (0.5, 100, REVIEW),
        (0.95, 100, DECLINE),
        (0.3, -100, APPROVE),  # a refund
        (0.2, np.nan, REVIEW),
    ],
)
def test_the_decision_with_the_least_expected_cost_is_taken(probability, amount, expected):
    scored = Scored(*(np.array([v]) for v in (probability, float(amount), 0, 1.0)), named)
    assert decide(scored, Policy(exploration=0), Traffic()).decided["decision"] == [expected]


def traffic(seed, rows=20_000):
    rng = np.random.default_rng(seed)
    probability, time = rng.beta(0.1, 2, rows), np.sort(rng.integers(10 * DAY, size=rows))
    label = (rng.random(rows) < probability).astype(int)
    return Cases(
        label, np.ones(rows), rng.lognormal(4, 1, rows), time, np.arange(rows)
    ), probability


def test_a_budget_limits_only_reviews_and_is_paced_nearly_as_well_as_hindsight():
    prices, (cases, probability) = Policy(alert_budget=100), traffic(1)
    scored = Scored(probability, cases.amount, cases.time, cases.weight, named)
    decided = decide(scored, prices, Traffic.of(*traffic(0))).decided
    wants, day = (
        costs.options(probability, cases.amount, costs.Prices.flat(prices)),
        cases.time // DAY,
    )
    reviewed, overflow = decided["decision"] == REVIEW, decided["cause"] == ALERT_BUDGET
    assert np.bincount(day, wants.cheapest == REVIEW).min() > 200
    assert np.bincount(day, reviewed).max() <= 100
    assert ((wants.cheapest == REVIEW) & ~reviewed == overflow).all()
    assert (decided["decision"] == wants.fallback)[~reviewed].all()
    assert {APPROVE, DECLINE} == set(decided["decision"][overflow])
    best = sum(np.sort(wants.review_gain[day == today])[-100:].sum() for today in range(10))
    assert wants.review_gain[reviewed].sum() > 0.92 * best


@pytest.mark.parametrize("budget", [None, 20])
def test_declines_of_good_payments_keep_within_their_limit_and_use_it(budget):
    (cases, probability), usual = traffic(1, 200_000), Traffic.of(*traffic(0, 200_000))
    scored = Scored(probability, cases.amount, cases.time, cases.weight, named)
    shares = []
    for limit in (None, 0.002):
        limits = Policy(alert_budget=budget, decline_limit=limit, false_decline_cost=6)
        decided = decide(scored, limits, usual).decided
        shares.append((decided["decision"] == DECLINE)[cases.label == 0].mean())
    assert shares[0] > 0.01
    assert 0.001 < shares[1] <= 0.002
    assert DECLINE_LIMIT in decided["cause"]


def test_the_limit_on_declines_holds_when_fraud_is_commoner_than_foreseen():
    (cases, probability), usual = traffic(1, 200_000), Traffic.of(*traffic(0, 200_000))
    probability = np.maximum(probability, probability[::-1])
    good = np.random.default_rng(0).random(len(probability)) > probability
    scored = Scored(probability, cases.amount, cases.time, cases.weight, named)
    limits = Policy(alert_budget=20, decline_limit=0.002, false_decline_cost=6)
    decision = decide(scored, limits, usual).decided["decision"]
    assert 0.001 < (decision == DECLINE)[good].mean() <= 0.002
    assert np.bincount(cases.time // DAY, decision == REVIEW).max() <= 20
    assert (decision != APPROVE)[(probability > 0.95) & (cases.amount > 50)].all()


def test_a_weighted_row_takes_its_weight_of_the_budget():
    ones = np.ones(10)
    scored = Scored(ones / 2, 100 * ones, np.arange(10), 4 * ones, named)
    outcome = decide(scored, Policy(alert_budget=10, exploration=0), Traffic())
    assert (outcome.decided["decision"] == REVIEW).sum() == 2


def test_a_share_of_would_be_declines_is_reviewed_and_the_id_says_which():
    def explored(order):
        ones = np.ones(len(order))
        scored = Scored(0.99 * ones, 500 * ones, order, ones, lambda rows: named(order[rows]))
        decided = decide(scored, Policy(), Traffic()).decided
        assert ((decided["decision"] == REVIEW) == (decided["cause"] == EXPLORATION)).all()
        assert APPROVE not in decided["decision"]
        return set(order[decided["cause"] == EXPLORATION])

    chosen = explored(np.arange(5000))
    assert len(chosen) == pytest.approx(500, abs=60)
    assert explored(np.arange(5000)[::-2]) == {row for row in chosen if row % 2}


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

    def saved(stopped, spent):
        return (future["amount"] * future["is_fraud"])[stopped].sum() - spent

    wrong, decision = future["is_fraud"] == 0, scored["decision"]
    spent = 5 * (decision == "review").sum() + 50 * (wrong & (decision == "decline")).sum()
    flagged = scored["fraud_probability"] >= 0.5
    cheapest = min(5 * flagged.sum(), 50 * (wrong & flagged).sum())  # review them, or decline them
    assert saved(decision != "approve", spent) > saved(flagged, cheapest)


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
