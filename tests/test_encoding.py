import numpy as np
import pytest
from sklearn import preprocessing
from sklearn.metrics import roc_auc_score

from fraudops.config.recipe import Recipe
from fraudops.features import cents, matrix
from fraudops.features.encoding import Category, Encoder
from fraudops.features.matrix import Features

ROWS = 3000
rng = np.random.default_rng(0)
LABEL = (rng.random(ROWS) < 0.2).astype(np.int8)
NUMBERS = rng.lognormal(size=(ROWS, 2)).astype(np.float32)


def fit(features, **recipe):
    return Encoder.fit(features, LABEL, np.arange(ROWS), Recipe(model="gbdt", **recipe), steps=0)


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("minmax", preprocessing.minmax_scale),
        ("zscore", preprocessing.scale),
        ("robust", preprocessing.robust_scale),
    ],
)
def test_a_stored_scaler_equals_scikit_learns(name, scale):
    features = Features(NUMBERS, np.zeros((ROWS, 0), np.uint64))
    stored = Encoder.model_validate_json(fit(features, scaler=name)[0].model_dump_json())
    np.testing.assert_allclose(stored.transform(features), scale(NUMBERS.astype(float)), atol=1e-4)


def test_missing_values_are_flagged_and_unseen_categories_are_neutral():
    numbers = np.where(np.arange(ROWS)[:, None] % 10 == 0, [np.nan, 1], NUMBERS).astype(np.float32)
    categories = np.column_stack([np.arange(ROWS) % 3, np.arange(ROWS) % 100]).astype(np.uint64)
    encoder, _ = fit(Features(numbers, categories), scaler="none")
    new = Features(np.full((1, 2), np.nan, np.float32), np.full((1, 2), 2**63 + 5, np.uint64))
    medians = np.nanmedian(numbers, axis=0)
    assert list(encoder.transform(new)[0]) == pytest.approx([*medians, 1, 0, 0, 0, 0, 0])


def test_a_category_with_many_values_carries_signal_but_not_a_rows_own_label():
    noise = np.random.default_rng(1).integers(500, size=ROWS)
    telling = np.where(LABEL == 1, noise % 50, noise)
    _, x = fit(Features(NUMBERS, np.column_stack([noise, telling]).astype(np.uint64)))
    assert roc_auc_score(LABEL, x[:, 2]) == pytest.approx(0.5, abs=0.05)
    assert roc_auc_score(LABEL, x[:, 4]) > 0.9


def test_months_are_also_given_in_their_order_and_other_words_are_not():
    def encoded(words):
        column = matrix.hashes(np.resize(words, ROWS))[:, None]
        return fit(Features(NUMBERS, column), scaler="none")[1][: len(words), 2:]

    assert encoded(["Dec", "FEB", "September", "0"])[:, -1].tolist() == [12, 2, 9, 0]
    assert encoded(["Sunday", "mon"])[:, -1].tolist() == [7, 1]
    assert encoded(["May", "Smith", "Jones"]).shape == (3, 3)


@pytest.mark.parametrize("width", [np.float64, np.float32])
def test_an_amount_is_a_multiple_of_its_largest_round_step(width):
    steps = {19.99: 0.01, 227.35: 0.05, 0.3: 0.1, 12.5: 0.5, -7: 1, 35: 5, 4150: 50, 3e6: 100}
    steps |= {31.953: 0, np.nan: 0, 9876.54: 0.01}
    found = cents.multiple_of(np.array(list(steps), width))
    assert found.tolist() == pytest.approx(list(steps.values()))


def test_rows_that_were_drawn_more_often_leave_a_categorys_rate_as_it_is():
    value = (np.arange(ROWS) % 30).astype(np.uint64)
    doubled = np.append(np.arange(ROWS), np.flatnonzero((value < 5) & (LABEL == 0)))
    weight = 1 / np.bincount(doubled)[doubled]
    even, _ = Category.fit(value, LABEL, np.arange(ROWS))
    uneven, _ = Category.fit(value[doubled], LABEL[doubled], doubled, weight=weight)
    np.testing.assert_allclose(uneven.table, even.table)
