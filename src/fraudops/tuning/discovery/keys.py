"""The search for keys whose known fraud foretells more fraud.

A key is judged against a model that lacks it. For each row, the key's earlier frauds are set
against those that the model expected, counting only labels that were known by then. The row's odds
are multiplied by that ratio. The key's gain is the log-likelihood that this adds, in nats. Without
any such link, a gain of g has a chance of about exp(-g).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from numba import njit

from fraudops.detector.calibration import log_loss, sigmoid
from fraudops.evaluation.metrics import Cases
from fraudops.tuning.discovery.parts import Part

_MOST_PARTS, _MOST_KEYS, _BEAM = 4, 3, 3
_SHORTLIST = 50  # about how many parts the beam search tries
_FEWEST_VALUES = 20  # fewer make a category, which the models read as it is
# Frauds' worth of shrinkage: a client's rate moves fast, a domain's slowly.
_PRIORS = (0.01, 0.2, 4.0)
_A_PART = 3.0  # nats that one more part must gain
_A_PARTS_SHARE = 0.02  # and the share of the key's gain, where that is more
_TO_PROPOSE, _TO_CONFIRM = 12.0, 4.0  # nats, on the searched rows and on the later ones
_LEAST_SHARE = 0.01  # of the later rows' log loss; less isn't worth the scoring time
_DELAYS_IN_A_TABLE = 6
_AMPLE_FRAUDS = 300  # that have earlier labels to go by, for the last search to use the true delay
_SEARCHED = 0.7  # the share of the frauds, oldest first, that the search sees


@dataclass(frozen=True, eq=False)
class Key:
    parts: tuple[Part, ...]
    codes: np.ndarray  # 0 where the first part is missing
    prior: float
    gain: float  # on the searched rows

    @property
    def worth(self) -> float:
        return self.gain - max(_A_PART, _A_PARTS_SHARE * self.gain) * len(self.parts)


@dataclass(frozen=True)
class Confirmed:
    parts: tuple[Part, ...]
    share: float  # by which it lowers the log loss of the newer rows


@dataclass(frozen=True)
class _Rows:
    """The first rows, as the kernel takes them."""

    known: np.ndarray  # for each row, how many rows' labels it may see
    label: np.ndarray
    weight: np.ndarray
    probability: np.ndarray

    def shift(self, codes: np.ndarray, prior: float) -> tuple[np.ndarray, float]:
        """What a key with these codes adds to each row's log-odds, and its gain."""
        own = codes[: len(self.known)]
        return _shift(own, self.known, self.label, self.weight, self.probability, prior)

    def judged(self, parts: tuple[Part, ...], codes: np.ndarray) -> Key:
        if codes.max() < _FEWEST_VALUES:
            return Key(parts, codes, 0, -np.inf)
        gain, prior = max((self.shift(codes, prior)[1], prior) for prior in _PRIORS)
        return Key(parts, codes, prior, gain)


def search(
    cases: Cases, logit: np.ndarray, delay: int, parts: list[Part], entities: Sequence[str]
) -> list[Confirmed]:
    """The keys that pay, each on top of those before it.

    The best key on the older rows must gain on the newer ones too. Only then is the search run
    again on all of them, which settles the details better.

    Args:
        cases: The rows, in time order.
        logit: Each one's log-odds of fraud, from a model that was not fitted on it.
        delay: How long a label takes to become known.
        parts: What keys can be made of.
        entities: The columns that are followed already.
    """
    label, time = cases.label.astype(float), cases.time
    weight = cases.weight / cases.weight[label == 1].mean()
    known = time.searchsorted(time - delay)
    # Few rows of a short table have a known label, so keys are proposed as if labels came sooner.
    sooner = time.searchsorted(time - min(delay, np.ptp(time) // _DELAYS_IN_A_TABLE))
    frauds = np.flatnonzero((label == 1) & (known > 0))  # that have earlier labels to go by
    if not len(frauds):
        return []
    newer = slice(frauds[int(len(frauds) * _SEARCHED)], None)

    def loss(logit: np.ndarray) -> float:
        return log_loss(logit[newer], label[newer], weight[newer])[0]

    # A key gets no credit for what a given entity would tell as well.
    for part in (part for part in parts if part.name in entities):
        rows = _Rows(known, label, weight, sigmoid(logit))
        own = rows.judged((part,), part.codes)
        if own.gain > 0:
            logit = logit + rows.shift(own.codes, own.prior)[0]

    if len(parts) > _SHORTLIST:
        older = _Rows(sooner[: newer.start], label, weight, sigmoid(logit))
        parts = _shortlist(older, parts, entities)

    found: list[Confirmed] = []
    tried = [{name} for name in entities]
    while len(tried) - len(entities) < _MOST_KEYS:
        rows = _Rows(known, label, weight, sigmoid(logit))
        key = _best(replace(rows, known=sooner[: newer.start]), parts, entities, tried)
        if key is None or key.gain < _TO_PROPOSE:
            break
        before = loss(logit)
        after = loss(logit + rows.shift(key.codes, key.prior)[0])
        if before - after < max(_TO_CONFIRM, _LEAST_SHARE * before):
            break
        every = rows if len(frauds) >= _AMPLE_FRAUDS else replace(rows, known=sooner)
        key = _best(every, parts, entities, tried) or key
        for own in [key] if found else [key, *_core(every, key)]:
            share = 1 - loss(logit + rows.shift(own.codes, own.prior)[0]) / before
            if share >= _LEAST_SHARE:
                found.append(Confirmed(own.parts, share))
            tried.append({part.name for part in own.parts})
        logit = logit + rows.shift(key.codes, key.prior)[0]
    return found


def _core(rows: _Rows, key: Key) -> list[Key]:
    """A longer key's best two parts, which still link a client who changes one of the rest."""
    pairs = combinations(key.parts if len(key.parts) > 2 else (), 2)
    return _ranked(rows.judged((a, b), _both(a.codes, b.codes)) for a, b in pairs)[:1]


def _best(
    rows: _Rows, parts: list[Part], entities: Sequence[str], tried: list[set[str]]
) -> Key | None:
    """A beam search, a part at a time, from the given entities and the best single parts."""
    keys = _ranked(rows.judged((part,), part.codes) for part in parts)
    beam = _first_beam(keys, entities)
    seen: set[frozenset[Part]] = set()
    for _ in range(_MOST_PARTS - 1):
        longer = []
        for key, part in product(beam, parts):
            both = (*key.parts, part)
            if part not in key.parts and frozenset(both) not in seen:
                seen.add(frozenset(both))
                longer.append(rows.judged(both, _both(key.codes, part.codes)))
        longer = _ranked(longer)
        beam = longer[:_BEAM]
        keys += beam
        if not beam or beam[0].gain < _A_PART:
            break
    new = (key for key in keys if {part.name for part in key.parts} not in tried)
    return next(iter(_ranked(new)), None)


def _first_beam(singles: list[Key], entities: Sequence[str]) -> list[Key]:
    given = [key for key in singles if key.parts[0].name in entities]
    return given + [key for key in singles if key not in given][: _BEAM if given else 2 * _BEAM]


def _shortlist(rows: _Rows, parts: list[Part], entities: Sequence[str]) -> list[Part]:
    """Of a wide table's parts, the texts and those that do best alone or as a second part."""
    singles = _ranked(rows.judged((part,), part.codes) for part in parts)
    beam = _first_beam(singles, entities)
    # Whatever refines a key that is good already looks good, so each key names its own share.
    kept = [key.parts[0] for key in (*beam, *singles[: _SHORTLIST // 4])]
    for key in beam:
        pairs = _ranked(rows.judged((part,), _both(key.codes, part.codes)) for part in parts)
        kept += [pair.parts[0] for pair in pairs[: _SHORTLIST // len(beam)]]
    kept += [part for part in parts if part.is_text][:_SHORTLIST]
    return list(dict.fromkeys(kept))


def _ranked(keys: Iterable[Key]) -> list[Key]:
    return sorted((key for key in keys if key.gain > -np.inf), key=lambda key: -key.worth)


def _both(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    codes = pd.factorize(first.astype(np.int64) * (len(second) + 1) + second)[0] + 1
    return np.where(first == 0, 0, codes).astype(np.int32)


@njit(cache=True, nogil=True)
def _shift(
    codes: np.ndarray,
    known: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    probability: np.ndarray,
    prior: float,
) -> tuple[np.ndarray, float]:
    """What the key adds to each row's log-odds, and its gain."""
    real, expected = np.zeros((2, codes.max() + 1))
    shift, gain, counted = np.zeros(len(codes)), 0.0, 0
    for row, code in enumerate(codes):
        while counted < known[row]:
            real[codes[counted]] += weight[counted] * label[counted]
            expected[codes[counted]] += weight[counted] * probability[counted]
            counted += 1
        if code and expected[code]:
            ratio = (real[code] + prior) / (expected[code] + prior)
            shift[row] = np.log(ratio)
            gain += weight[row] * (
                label[row] * shift[row] - np.log1p(probability[row] * (ratio - 1))
            )
    return shift, gain
