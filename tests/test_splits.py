import numpy as np
import pandas as pd
import pytest

from fraudops import InputError
from fraudops.config.settings import Roles, Settings, SplitSettings
from fraudops.ledger import splits
from fraudops.ledger.eligibility import mature_at
from fraudops.ledger.history import History
from fraudops.ledger.records import Records
from fraudops.tuning.dataset import Dataset


def split(table, **roles):
    roles = Roles(label="is_fraud", **roles)
    history = History.of(Records.of(table.astype({"is_fraud": float}), roles), roles)[0]
    history = mature_at(history, roles, history.now(roles))
    return history, splits.for_training(history, roles, SplitSettings(), seed=0)


def test_a_model_is_fitted_only_on_labels_known_before_it_is_checked(past):
    history, parts = split(past, time="time", label_time="label_time")
    time, known, week = history.table["time"], past["label_time"], pd.Timedelta("7D")
    for part in [*parts.folds, *parts.tests]:
        start = time[part.check].min()
        assert time[part.fit].max() + week <= start
        assert known[part.fit].max() <= start
    assert known[parts.folds[-1].check].max() <= time[parts.tests[0].check].min()
    assert time[parts.final].max() <= time.max() - week
    assert set(parts.tests[0].check) <= set(parts.final)


def test_a_fit_has_a_later_chargeback_as_the_legitimate_payment_that_it_then_seemed(past):
    roles = {"time": "time", "label_time": "label_time", "unlabelled": "legitimate"}
    table = past[["time", "amount", "is_fraud"]].assign(
        label_time=past["time"] + pd.Timedelta("20D")
    )
    history, parts = split(table, **roles)
    settings = Settings(data=Roles(label="is_fraud", **roles), pipelines=["gbdt"])
    dataset = Dataset.build(history, parts, settings)
    test = dataset.splits.tests[0]
    fitted, start = table.iloc[dataset.source[test.fit]], pd.Timestamp(test.fit_as_of, unit="us")
    assert len(fitted) == (table["time"] < start - pd.Timedelta("7D")).sum()
    then = fitted["is_fraud"] * (fitted["label_time"] <= start)
    assert then.sum() < fitted["is_fraud"].sum()
    np.testing.assert_array_equal(dataset.as_of(test.fit_as_of).cases.label[test.fit], then)


@pytest.mark.parametrize("entities", [(), ("card_id",), ("card_id", "merchant_id")])
def test_without_time_duplicates_and_cards_stay_on_one_side(past, entities):
    table = past[["card_id", "merchant_id", "amount", "is_fraud"]]
    history, parts = split(pd.concat([table, table[::3]], ignore_index=True), entities=entities)
    key = history.table["card_id"] if entities else history.table.apply(tuple, axis=1)
    for part in [*parts.folds, *parts.tests]:
        assert not set(key[part.fit]) & set(key[part.check])
    label, test = history.outcomes(), parts.tests[0].check
    assert label[test].sum() / label.sum() == pytest.approx(0.2, abs=0.03)
    assert not any(set(test) & {*fold.fit, *fold.check} for fold in parts.folds)


def test_too_few_frauds_is_refused_with_the_count(past):
    table = past.assign(is_fraud=(np.arange(len(past)) % 3000 == 0).astype(int))
    with pytest.raises(InputError, match="5 frauds in"):
        split(table)


def test_a_sample_spares_frauds_and_its_weights_restore_the_total():
    label = (np.arange(200_000) % 400 == 0).astype(int)
    kept, weight = splits.sample(label, 10_000, seed=1)
    assert label[kept].sum() == label.sum()
    assert len(kept) == pytest.approx(10_000, rel=0.05)
    assert weight.sum() == pytest.approx(len(label), rel=0.05)
