"""How much more recent rows should count: in the level of fraud, and in a refit on new data.

The search's folds end weeks before the newest labels, so they can't see a young change in fraud.
The half-life is therefore chosen on the newest training rows, and only the last refit uses it: no
reported figure depends on it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fraudops.config.settings import duration
from fraudops.detector.member import Member
from fraudops.ledger.splits import Split, newest
from fraudops.tuning.dataset import Dataset
from fraudops.tuning.engine import Engine

_HALF_LIVES = (None, "28d", "7d", "2d")
_LEAST_WEIGHT = 0.02  # old fraud comes back, so it is never quite forgotten
_CHECKED_FRAUDS, _CHECKED_ROWS = 60, 30_000
_SURE = 2  # standard errors by which a shorter half-life must win
_FEW_FRAUDS = 300
_HALF_LIVES_IN_A_TABLE = 8  # for the recent level of fraud


def level(dataset: Dataset, rows: np.ndarray) -> float:
    """The log of the recent fraud rate over that of all these rows, less what chance explains.

    A model with few frauds to learn from can't tell what has changed, and keeps their mean rate.
    """
    label, weight = dataset.cases.label[rows], dataset.pool_weight[rows]
    if not dataset.spec.roles.time or label.sum() > _FEW_FRAUDS:
        return 0.0
    recent = weight * 2 ** (_HALF_LIVES_IN_A_TABLE * np.cumsum(weight) / weight.sum())
    shares, recent_shares = weight / weight.sum(), recent / recent.sum()
    card = np.unique(dataset.cases.card[rows], return_inverse=True)[1]
    by_card = np.bincount(card, (recent_shares - shares) * label)  # a card's frauds come together
    change, rate = by_card.sum(), shares @ label
    # A lull has few frauds to show its own variance, so that of a steady rate is the least.
    steady = rate**2 / max(label.sum(), 1) * np.sum((recent_shares - shares) ** 2 / shares)
    variance = max(by_card @ by_card, steady)
    return float(np.log1p((change - variance / change) / rate)) if change**2 > variance else 0.0


def weighted(dataset: Dataset, rows: np.ndarray, half_life: str | None) -> Dataset:
    """The dataset, with weights that halve for each half-life before the last of `rows`."""
    if half_life is None:
        return dataset
    age = np.maximum(dataset.cases.time[rows[-1]] - dataset.cases.time, 0)
    decay = np.maximum(0.5 ** (age / duration(half_life)), _LEAST_WEIGHT)
    return replace(dataset, pool_weight=dataset.pool_weight * decay)


def choose(
    dataset: Dataset, fit: Callable[[Dataset, np.ndarray], Member], seed: int, engine: Engine
) -> str | None:
    """The half-life with the least log loss on the newest rows, if it clearly beats having none."""
    rows, label = dataset.splits.final, dataset.cases.label
    first = newest(label[rows], _CHECKED_FRAUDS, most=0.1)
    split = Split(rows[:first], rows[first:])
    if not dataset.spec.roles.time or not split.usable(lambda _: label):
        return None
    dataset = dataset.without_risks()  # the newest were learnt from the rows to be checked
    check, weight = dataset.sample(split.check, _CHECKED_ROWS, seed)
    card = np.unique(dataset.cases.card[check], return_inverse=True)[1]

    def loss_by_card(half_life: str | None) -> np.ndarray:
        member = fit(weighted(dataset, split.fit, half_life), split.fit)
        logit = member.margin(dataset.features[check])
        loss = np.logaddexp(0, logit) - label[check] * logit
        return np.bincount(card, loss * weight)

    losses = np.array(engine.map(loss_by_card, _HALF_LIVES))
    gains = losses[0] - losses
    clear = gains.sum(axis=1) > _SURE * np.sqrt((gains**2).sum(axis=1))
    return _HALF_LIVES[np.where(clear, gains.sum(axis=1), 0).argmax()]
