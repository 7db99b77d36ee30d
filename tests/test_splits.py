import numpy as np
import pandas as pd
import pytest

from fraudops import InputError
from fraudops.config.settings import Roles, SplitSettings
from fraudops.ledger import splits
from fraudops.ledger.history import History, take_labels


def split(table, **roles):
    roles = Roles(label="is_fraud", **roles)
    history = History.of(*take_labels(table.astype({"is_fraud": float}), roles), roles)[0]
    history = history.as_of(history.now(roles))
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


@pytest.mark.parametrize("entities", [(), ("card_id",), ("card_id", "merchant_id")])
def test_without_time_duplicates_and_cards_stay_on_one_side(past, entities):
    table = past[["card_id", "merchant_id", "amount", "is_fraud"]]
    history, parts = split(pd.concat([table, table[::3]], ignore_index=True), entities=entities)
    key = history.table["card_id"] if entities else history.table.apply(tuple, axis=1)
    for part in [*parts.folds, *parts.tests]:
        assert not set(key[part.fit]) & set(key[part.check])
    label, test = history.outcomes()[0], parts.tests[0].check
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
