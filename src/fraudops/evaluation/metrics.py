"""Metrics of scored rows. Each works on one sample of cards or, alike, on many resampled ones."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fraudops.config.settings import DAY


@dataclass(frozen=True)
class Cases:
    """Labelled rows to be judged.

    Attributes:
        label: 1 for fraud, 0 for legitimate.
        weight: How many real payments each row stands for.
        amount: NaN where it is unknown.
        time: In microseconds.
        card: The number of the unit that each row is resampled with.
    """

    label: np.ndarray
    weight: np.ndarray
    amount: np.ndarray
    time: np.ndarray
    card: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Cases:
        return Cases(**{name: values[rows] for name, values in vars(self).items()})


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, 1)


def tally(cases: Cases, bucket: np.ndarray, value: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Weighted sums of `value` by [bucket, draw]. `draws` counts each card in each draw."""
    rows = np.flatnonzero(value)
    entries = (value[rows] * cases.weight[rows], (bucket[rows], cases.card[rows]))
    return sparse.coo_array(entries, shape=(bucket.max() + 1, len(draws))).tocsr() @ draws


class Ranking:
    """Frauds and legitimate rows by descending score.

    Only the frauds' scores are thresholds that matter, so the rows between two of them are one
    bucket. A resampled metric then costs a pass over the buckets, and no sort.
    """

    def __init__(self, fraud: np.ndarray, legit: np.ndarray) -> None:
        self.fraud, self.legit = fraud, legit
        self.caught, self.alarms = np.cumsum(fraud, axis=0), np.cumsum(legit, axis=0)

    @staticmethod
    def buckets(label: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Each row's bucket, from the highest score down.

        An odd bucket holds the rows at one fraud's score, and an even one those between two.
        """
        levels = np.unique(-score[label == 1])
        above = levels.searchsorted(-score)
        return 2 * above + (np.append(levels, np.nan)[above] == -score)

    @classmethod
    def of(cls, label: np.ndarray, score: np.ndarray, weight: np.ndarray) -> Ranking:
        """The ranking of the rows as they are, without resampling."""
        bucket = cls.buckets(label, score)
        return cls(np.bincount(bucket, weight * label), np.bincount(bucket, weight * (1 - label)))

    @property
    def recall(self) -> np.ndarray:
        return _ratio(self.caught, self.caught[-1])

    @property
    def precision(self) -> np.ndarray:
        return _ratio(self.caught, self.caught + self.alarms)

    @property
    def false_positive_rate(self) -> np.ndarray:
        return _ratio(self.alarms, self.alarms[-1])

    def average_precision(self) -> np.ndarray:
        return _ratio((self.fraud * self.precision).sum(axis=0), self.caught[-1])

    def roc_auc(self) -> np.ndarray:
        outranked = self.alarms[-1] - self.alarms + self.legit / 2
        return _ratio((self.fraud * outranked).sum(axis=0), self.caught[-1] * self.alarms[-1])

    def recall_at(self, false_positive_rate: float) -> np.ndarray:
        """The highest recall at a threshold that keeps within this false-positive rate."""
        return (self.recall * (self.false_positive_rate <= false_positive_rate)).max(axis=0)


def average_precision(label: np.ndarray, score: np.ndarray, weight: np.ndarray) -> float:
    return float(Ranking.of(label, score, weight).average_precision())


def best_f1_threshold(label: np.ndarray, score: np.ndarray, weight: np.ndarray) -> float:
    """The score from which to flag rows, for the best F1 on these ones."""
    ranking = Ranking.of(label, score, weight)
    f1 = ranking.caught / (ranking.caught + ranking.alarms + ranking.caught[-1])
    least = score[Ranking.buckets(label, score) <= f1.argmax()].min()
    # Halfway to the next score down: a model may have few distinct scores, which a refit shifts.
    return float((least + score[score < least].max()) / 2 if least > score.min() else least)


def at_threshold(
    tn: np.ndarray, fp: np.ndarray, fn: np.ndarray, tp: np.ndarray
) -> dict[str, np.ndarray]:
    """The metrics of a confusion matrix, by name. One that would divide by zero is 0."""
    recall, specificity = _ratio(tp, tp + fn), _ratio(tn, tn + fp)
    agreement = tp * tn - fp * fn
    return {
        "accuracy": _ratio(tp + tn, tp + tn + fp + fn),
        "precision": _ratio(tp, tp + fp),
        "recall": recall,
        "specificity": specificity,
        "g_mean": np.sqrt(recall * specificity),
        "f1": _ratio(2 * tp, 2 * tp + fp + fn),
        "mcc": _ratio(agreement, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
        "kappa": _ratio(2 * agreement, (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
    }


def card_precision(
    cases: Cases, card: np.ndarray, score: np.ndarray, k: int, draws: np.ndarray
) -> np.ndarray:
    """The share of each day's k top-scored cards that had a fraud, averaged over the days.

    A card caught on one day is left out of later ones. The metric is the Fraud Detection
    Handbook's.

    Args:
        cases: The rows.
        card: Each row's card. It tells cards apart even where `cases.card` pools them.
        score: Each row's score.
        k: How many cards can be checked in a day.
        draws: How often each of `cases.card` is in each draw.

    Returns:
        The metric in each draw.
    """
    day = cases.time // DAY
    caught, daily = card[:0], []
    candidates = 3 * k + 30  # a draw leaves out a third of the cards, so it reaches beyond k
    for today in np.unique(day):
        rows = np.flatnonzero((day == today) & ~np.isin(card, caught))
        ranked = rows[np.argsort(-score[rows], kind="stable")]
        _, best_of_card = np.unique(card[ranked], return_index=True)
        top = ranked[np.sort(best_of_card)][:candidates]
        defrauded = np.isin(card[top], card[rows[cases.label[rows] == 1]])
        places = np.minimum(np.cumsum(draws[cases.card[top]], axis=0), k)
        daily.append(defrauded @ np.diff(places, axis=0, prepend=0) / k)
        caught = np.append(caught, card[top[:k][defrauded[:k]]])
    return np.mean(daily, axis=0)
