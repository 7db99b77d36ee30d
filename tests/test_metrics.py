import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from fraudops.config.settings import DAY
from fraudops.evaluation import intervals, metrics
from fraudops.evaluation.metrics import Cases


def cases_and_scores(seed, rows=200, cards=40):
    rng = np.random.default_rng(seed)
    label = (rng.random(rows) < 0.2).astype(np.int8)
    score = np.round(label + rng.normal(size=rows), 1)  # rounding makes ties
    weight, card = rng.choice([1.0, 7.5], rows), rng.permutation(rows) % cards
    return Cases(label, weight, np.ones(rows), rng.integers(3, size=rows) * DAY, card), score


@given(st.integers(0, 10_000), st.sampled_from([0, 5]))
def test_metrics_equal_scikit_learns_on_the_data_and_on_a_resample(seed, draw):
    cases, score = cases_and_scores(seed)
    draws = intervals.draw(cases.card, seed)
    y, flagged = cases.label, score >= 0.5
    weights = {"sample_weight": cases.weight * draws[cases.card, draw]}
    ranking = intervals.ranked(cases, score, draws)
    fpr, tpr, _ = sk.roc_curve(y, score, drop_intermediate=False, **weights)
    recall, specificity = (sk.recall_score(y, flagged, pos_label=k, **weights) for k in (1, 0))
    expected = {
        "ap": sk.average_precision_score(y, score, **weights),
        "auc": sk.roc_auc_score(y, score, **weights),
        "recall_at": tpr[fpr <= 0.1003].max(),
        "accuracy": sk.accuracy_score(y, flagged, **weights),
        "precision": sk.precision_score(y, flagged, **weights),
        "recall": recall,
        "specificity": specificity,
        "g_mean": (recall * specificity) ** 0.5,
        "f1": sk.f1_score(y, flagged, **weights),
        "mcc": sk.matthews_corrcoef(y, flagged, **weights),
        "kappa": sk.cohen_kappa_score(y, flagged, **weights),
    }
    ours = intervals.classified(cases, flagged, draws)
    ours |= {"ap": ranking.average_precision(), "auc": ranking.roc_auc()}
    ours["recall_at"] = ranking.recall_at(0.1003)
    assert {name: ours[name][draw] for name in expected} == pytest.approx(expected)


@given(st.integers(0, 10_000))
def test_no_threshold_has_a_better_f1_than_the_chosen_one(seed):
    cases, score = cases_and_scores(seed, rows=60)
    precision, recall, _ = sk.precision_recall_curve(cases.label, score, sample_weight=cases.weight)
    chosen = score >= metrics.best_f1_threshold(cases.label, score, cases.weight)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert sk.f1_score(cases.label, chosen, sample_weight=cases.weight) == pytest.approx(best)


@given(st.integers(0, 10_000))
def test_card_precision_follows_its_definition(seed):
    cases, score = cases_and_scores(seed)
    score = score + np.arange(len(score)) * 1e-6
    caught, daily = set(), []
    for day in range(3):
        today = cases.time == day * DAY
        cards = set(cases.card[today]) - caught
        top = sorted(cards, key=lambda c: -score[today & (cases.card == c)].max())[:5]
        hits = {c for c in top if cases.label[today & (cases.card == c)].any()}
        daily.append(len(hits) / 5)
        caught |= hits
    ours = metrics.card_precision(cases, cases.card, score, 5, intervals.draw(cases.card, 0))
    assert ours[0] == pytest.approx(np.mean(daily))


def test_intervals_cover_the_truth_when_a_cards_rows_are_all_alike():
    def interval(seed, cards):
        cases, score = cases_and_scores(seed, cards, cards)
        rows = np.repeat(np.arange(cards), 5)
        ranking = intervals.ranked(cases[rows], score[rows], intervals.draw(cases.card, seed))
        return intervals.estimates({"auc": ranking.roc_auc()})["auc"]

    truth = interval(0, 40_000)["value"]
    covered = [(e := interval(seed, 600))["low"] < truth < e["high"] for seed in range(1, 101)]
    assert 0.87 <= np.mean(covered) < 1
