"""Seeded card transactions in which every fraud pattern has an honest look-alike.

| fraud | honest behaviour that resembles it |
|---|---|
| a stolen card, drained within hours, often abroad | shopping sprees and trips |
| card testing: tiny online payments, then a large one | runs of small digital purchases |
| a taken-over account, used for large payments over days | the occasional large purchase |
| a compromised merchant, for weeks | the same merchant's other payments |
| a cardholder who disputes their own payment | every payment |
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fraudops.errors import InputError, unknown

DRIFTS = ("amount", "category", "fraud_rate", "pattern")
MAX_ROWS = 100_000_000

_DAY = 86_400
_START = np.datetime64("2025-01-06T00:00:00", "us")  # a Monday
# name: (share of merchants, typical amount, share of payments made online)
_CATEGORIES = {
    "grocery": (0.26, 32, 0.08),
    "restaurant": (0.20, 24, 0.15),
    "fuel": (0.10, 45, 0.01),
    "clothing": (0.12, 60, 0.40),
    "pharmacy": (0.07, 18, 0.10),
    "digital": (0.10, 7, 1.00),
    "electronics": (0.07, 150, 0.60),
    "travel": (0.05, 220, 0.85),
    "jewellery": (0.03, 180, 0.25),
}
_NAMES = [*_CATEGORIES, "crypto"]  # the last appears only with drift
_SHARE, _TYPICAL, _ONLINE = np.array(list(_CATEGORIES.values())).T
_RESELLABLE = ("electronics", "travel", "jewellery", "clothing")
_HOURS = np.array(
    [2, 1, 1, 1, 1, 2, 4, 8, 12, 14, 16, 18, 22, 20, 17, 17, 19, 22, 22, 18, 13, 9, 6, 3]
)
_WEEKDAYS = np.array([0.92, 0.94, 0.97, 1.0, 1.18, 1.25, 0.74])


@dataclass
class _Population:
    """The cards and merchants, and ways to draw payments from them."""

    rng: np.random.Generator
    days: int
    cards: int
    merchants: int

    def __post_init__(self) -> None:
        rng = self.rng
        self.activity = _shares(rng.lognormal(0, 0.6, self.cards))
        self.spend = rng.lognormal(0, 0.45, self.cards)
        self.category = rng.choice(len(_SHARE), self.merchants, p=_SHARE)
        self.category[: len(_SHARE)] = np.arange(len(_SHARE))
        self.price = _TYPICAL[self.category] * rng.lognormal(0, 0.3, self.merchants)
        self.popularity = _shares(rng.lognormal(0, 0.8, self.merchants))
        self.favourites = rng.choice(self.merchants, (self.cards, 12), p=self.popularity)

    def moments(self, n: int, hours: np.ndarray = _HOURS) -> np.ndarray:
        day = self.rng.choice(self.days, n, p=_shares(np.resize(_WEEKDAYS, self.days)))
        hour = self.rng.choice(24, n, p=_shares(hours))
        return day * _DAY + hour * 3600 + self.rng.integers(0, 3600, n)

    def payments(
        self, card: np.ndarray, second: np.ndarray, merchant: np.ndarray, fraud: bool = False
    ) -> pd.DataFrame:
        n, rng = len(card), self.rng
        return pd.DataFrame(
            {
                "second": second,
                "card": card.astype(np.int32),
                "merchant": merchant.astype(np.int32),
                "amount": self.price[merchant] * self.spend[card] * rng.lognormal(0, 0.55, n),
                "online": rng.random(n) < _ONLINE[self.category[merchant]],
                "abroad": rng.random(n) < 0.02,
                "fraud": np.full(n, fraud),
            }
        )

    def everyday(self, n: int) -> pd.DataFrame:
        rng = self.rng
        card = rng.choice(self.cards, n, p=self.activity)
        merchant = self.favourites[card, (12 * rng.random(n) ** 2).astype(int)]
        elsewhere = rng.random(n) < 0.2
        merchant[elsewhere] = rng.choice(self.merchants, elsewhere.sum(), p=self.popularity)
        rows = self.payments(card, self.moments(n), merchant)
        rows["amount"] *= np.where(rng.random(n) < 0.01, 4, 1)
        return rows

    def episodes(
        self, n: int, length: int, pace: float, shops: tuple[str, ...], fraud: bool, abroad: float
    ) -> pd.DataFrame:
        """About `n` payments, in runs of about `length` on one card, `pace` seconds apart."""
        rng, count = self.rng, max(1, n // length)
        sizes = 1 + rng.poisson(length - 1, count)
        episode = np.repeat(np.arange(count), sizes)
        ends = np.cumsum(sizes)
        elapsed = np.cumsum(rng.exponential(pace, len(episode))).astype(np.int64)
        elapsed -= elapsed[ends - sizes][episode]
        hours = _HOURS + 12 if fraud else _HOURS  # fraud is spread more evenly over the day
        start = self.moments(count, hours)
        pool = np.flatnonzero(np.isin(self.category, [_NAMES.index(shop) for shop in shops]))
        card = rng.choice(self.cards, count, p=self.activity)[episode]
        rows = self.payments(card, start[episode] + elapsed, rng.choice(pool, len(episode)), fraud)
        rows["abroad"] |= (rng.random(count) < abroad)[episode]
        if fraud and shops == ("digital",):
            cash_out = np.isin(np.arange(len(episode)), ends - 1)
            rows["amount"] *= np.where(cash_out, 30, 0.3)
        return rows

    def honest(self, n: int) -> pd.DataFrame:
        return pd.concat(
            [
                self.everyday(n),
                self.episodes(n // 60, 4, 2400, _RESELLABLE, False, abroad=0.1),
                self.episodes(n // 50, 8, 20_000, tuple(_CATEGORIES), False, abroad=1),
                self.episodes(n // 200, 3, 400, ("digital",), False, abroad=0.2),
            ],
            ignore_index=True,
        )

    def card_fraud(self, n: int) -> pd.DataFrame:
        stolen = self.episodes(int(n * 0.45), 5, 1200, _RESELLABLE, True, abroad=0.5)
        stolen["amount"] *= 1.6
        tested = self.episodes(int(n * 0.25), 5, 120, ("digital",), True, abroad=0.6)
        taken = self.episodes(int(n * 0.30), 6, _DAY, tuple(_CATEGORIES), True, abroad=0.2)
        taken["amount"] *= 4
        taken["online"] |= self.rng.random(len(taken)) < 0.8
        return pd.concat([stolen, tested, taken], ignore_index=True)

    def hidden_fraud(self, rows: pd.DataFrame, rate: float) -> np.ndarray:
        """Which honest-looking rows are fraud: at a compromised merchant, or disputed."""
        rng, weeks = self.rng, 3
        hit = rng.random(self.merchants) < rate * (self.days + 7 * weeks) / (7 * weeks)
        hit &= self.popularity < 4 / self.merchants
        start = np.where(hit, rng.uniform(-7 * weeks, self.days, self.merchants) * _DAY, np.inf)
        since = rows["second"].to_numpy() - start[rows["merchant"].to_numpy()]
        open_now = (since >= 0) & (since < 7 * weeks * _DAY)
        return rng.random(len(rows)) < np.where(open_now, 0.7, rate / 6)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


def simulate(
    rows: int = 100_000,
    *,
    days: int = 120,
    seed: int = 0,
    fraud_rate: float = 0.01,
    drift: str | None = None,
    drift_day: int | None = None,
    hide_clients: bool = False,
) -> pd.DataFrame:
    """Exactly `rows` transactions over `days`, in time order, about `fraud_rate` of them fraud.

    From `drift_day` (default: two thirds in), `drift` raises amounts by half (`amount`), moves a
    tenth of the merchants to a new category (`category`), doubles fraud (`fraud_rate`), or turns
    ordinary-looking online pharmacy payments into fraud (`pattern`).

    With `hide_clients`, about 30 clients share each `card_id`. Only `region` and `days_as_client`
    tell them apart, and some of them dispute most of their payments.
    """
    if not (1000 <= rows <= MAX_ROWS and 1 <= days <= 3650 and 0 < fraud_rate <= 0.2 and seed >= 0):
        raise InputError(
            f"Simulate 1,000 to {MAX_ROWS:,} rows over 1 to 3,650 days, "
            "with a fraud rate above 0 and at most 0.2, and a seed of 0 or more."
        )
    if drift is not None and drift not in DRIFTS:
        raise unknown("drift", drift, DRIFTS)
    rng = np.random.default_rng(seed)
    cards = max(50, rows // days)
    population = _Population(rng, days, cards, merchants=max(40, cards // 2))
    onset = (2 * days // 3 if drift_day is None else drift_day) * _DAY

    table = population.honest(rows)
    table["fraud"] = population.hidden_fraud(table, 0.3 * fraud_rate)
    frauds = [population.card_fraud(int(0.75 * fraud_rate * rows))]
    if drift == "fraud_rate":
        table["fraud"] |= population.hidden_fraud(table, 0.3 * fraud_rate) & (
            table["second"] >= onset
        )
        frauds.append(population.card_fraud(len(frauds[0])).query(f"second >= {onset}"))
    table = pd.concat([table, *frauds], ignore_index=True)

    second = table["second"].to_numpy()
    kept = rng.permutation(np.flatnonzero(second < days * _DAY))[:rows]
    table = table.iloc[kept[np.argsort(second[kept], kind="stable")]].reset_index(drop=True)
    table["category"] = population.category[table["merchant"].to_numpy()]
    _apply_drift(table, drift, table["second"] >= onset, rng)
    if hide_clients:
        return _with_hidden_clients(table, population, fraud_rate)
    return _as_export(table, population)


def _with_hidden_clients(
    table: pd.DataFrame, population: _Population, fraud_rate: float
) -> pd.DataFrame:
    rng, client = population.rng, table["card"].to_numpy()
    dishonest = rng.random(population.cards) < fraud_rate
    table["fraud"] |= dishonest[client] & (rng.random(len(table)) < 0.8)
    region, joined = rng.integers(30, size=population.cards), rng.integers(-60, 0, population.cards)
    seen = _as_export(table.assign(card=client // 30), population)
    seen.insert(3, "region", pd.Categorical([f"R{code:02d}" for code in region[client]]))
    seen.insert(4, "days_as_client", table["second"] // _DAY - joined[client])
    return seen


def _apply_drift(
    table: pd.DataFrame, drift: str | None, after: pd.Series, rng: np.random.Generator
) -> None:
    if drift == "amount":
        table.loc[after, "amount"] *= 1.5
    elif drift == "category":
        table.loc[after & (table["merchant"] % 10 == 0), "category"] = _NAMES.index("crypto")
    elif drift == "pattern":
        target = after & table["online"] & (table["category"] == _NAMES.index("pharmacy"))
        table["fraud"] |= target & (rng.random(len(table)) < 0.9)


def _as_export(table: pd.DataFrame, population: _Population) -> pd.DataFrame:
    def named(codes: pd.Series, names: list[str]) -> pd.Categorical:
        return pd.Categorical.from_codes(codes.to_numpy().astype(np.int32), names)

    time = _START + table["second"].to_numpy().astype("timedelta64[s]")
    # Most chargebacks arrive within a week and some much later. A payment is cleared after a week.
    wait = np.where(table["fraud"], population.rng.lognormal(np.log(4), 0.6, len(table)), 7) * _DAY
    return pd.DataFrame(
        {
            "transaction_id": np.arange(len(table)),
            "time": time,
            "card_id": named(table["card"], [f"C{i:07d}" for i in range(population.cards)]),
            "merchant_id": named(
                table["merchant"], [f"M{i:06d}" for i in range(population.merchants)]
            ),
            "category": named(table["category"], _NAMES),
            "channel": named(table["online"], ["in_store", "online"]),
            "abroad": table["abroad"].astype(np.int8),
            "amount": table["amount"].clip(lower=0.01).round(2),
            "is_fraud": table["fraud"].astype(np.int8),
            "label_time": time + wait.astype("timedelta64[s]"),
        }
    )
