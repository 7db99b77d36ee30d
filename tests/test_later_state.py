import numpy as np
import pandas as pd
import pytest

import fraudops
from fraudops.config.settings import FeatureSettings
from fraudops.features import screening
from fraudops.ledger.history import History
from fraudops.ledger.records import Records
from fraudops.reading import roles


def left_out(table):
    """By a run that is tested on the last quarter."""
    reading = roles.infer(table, {})
    history = History.of(Records.of(reading.table, reading.roles), reading.roles)[0]
    label = table["is_fraud"].to_numpy()[history.arrival].astype(int)
    seen = np.arange(len(table) * 3 // 4)
    reasons = screening.choose(history, seen, label, reading.roles, FeatureSettings())[1]
    return {name for name, why in reasons.items() if why.startswith("gives the label away")}


def for_each_card(table, seed):
    """A random number that is the same on all of a card's payments."""
    codes, cards = pd.factorize(table["card_id"])
    return np.random.default_rng(seed).random(len(cards))[codes]


@pytest.mark.parametrize("seed", range(3))
def test_a_state_that_a_cards_fraud_set_is_no_feature_under_any_name(seed):
    table = fraudops.simulate(60_000, seed=seed, fraud_rate=0.01).drop(columns="label_time")
    frauds = table.groupby("card_id", observed=True)["is_fraud"].transform("sum")
    chance = for_each_card(table, seed)
    table = table.assign(
        v1=np.select([frauds > 0, chance < 0.05], ["B", "E"], "A"),
        v2=frauds,
        card_status=np.where(((frauds > 0) & (chance < 0.5)) | (chance > 0.9), "shut", "open"),
        marital_status=np.where(for_each_card(table, seed + 9) < 0.4, "single", "married"),
    )
    assert left_out(table) == {"v1", "v2", "card_status"}


@pytest.mark.parametrize("risk", [0.005, 0.02, 0.3])
def test_a_cards_true_risk_stays_a_feature(risk):
    table = fraudops.simulate(60_000, seed=1, fraud_rate=0.01).drop(columns="label_time")
    prepaid = for_each_card(table, 1) < 0.2
    chance = np.where(prepaid, risk, 0.0005)
    table["is_fraud"] = (np.random.default_rng(2).random(len(table)) < chance).astype(int)
    table["product"] = np.where(prepaid, "prepaid", "credit")
    assert not left_out(table)
