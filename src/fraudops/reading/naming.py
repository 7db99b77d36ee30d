"""What a column's name says about it."""

import re
import unicodedata

ID = {"id", "num", "number", "no", "nr", "key", "hash", "uuid", "ref", "reference", "token"}
CARD = ["card", "cc", "pan", "tarjeta", "cartao", "carte", "karte"]
HOLDER = ["account", "acct", "customer", "cust", "cardholder", "holder", "client", "cliente"]
HOLDER += ["user", "payer", "sender", "orig"]
PAYEE = ["merchant", "terminal", "shop", "store", "payee", "receiver", "recipient", "dest"]
PARTY = [*CARD, *HOLDER, *PAYEE, "beneficiary", "device", "ip"]
TIME = {
    "time",
    "timestamp",
    "datetime",
    "date",
    "ts",
    "dt",
    "step",
    "fecha",
    "hora",
    "datum",
    "dia",
}
EVENT = {"tx", "txn", "trans", "transaction", "event", "payment", "op", "unix", "epoch"}
CHARGEBACK = {"chargeback", "chargebacks", "cbk", "chb", "contracargo", "dispute", "disputed"}
LABEL = {"label", "labelled", "labeled", "reported", "fraud", "frauds", *CHARGEBACK}
OTHER_DATE = {"birth", "dob", "expiry", "expiration", "signup", "opened", "open", "issued"}
_AMOUNT = {"amount", "amt", "importe", "monto", "valor", "montant", "betrag"}
_MONEY = {"purchase", "order", "total", "billing", "usd", "eur", "gbp"}
_CODE = {"id", "code", "bin", "iin", "mcc", "sic", "zip", "zipcode", "postcode"}
_CHANGED = {"updated", "modified", "changed", "update"}
_VALIDITY = {"valid", "effective", "as", "of", "asof", "at", "on", "last", "day", *_CHANGED, *TIME}


def words(name: str) -> list[str]:
    """In lower case, without accents or digits."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower())


def _is_numbered_measure(name: str) -> bool:
    """id_01 is one of a series of measures about an identity."""
    return bool(re.fullmatch(r"(?i)id[\W_]?\d+", name))


def is_named_like_an_id(name: str) -> bool:
    return bool(ID.intersection(words(name)[-1:])) and not _is_numbered_measure(name)


def is_code(name: str) -> bool:
    named = words(name)
    last = named[-2:-1] if named[-1:] in (["number"], ["no"]) else named[-1:]
    return bool(_CODE.intersection(last)) and not _is_numbered_measure(name)


def is_time(name: str) -> bool:
    named = set(words(name))
    return bool(named & TIME) and named <= TIME | EVENT


def is_amount(name: str) -> bool:
    named = set(words(name))
    if named & _AMOUNT:
        return named <= _AMOUNT | EVENT | _MONEY
    return len(named) > 1 and "value" in named and named <= {"value"} | EVENT | _MONEY


def is_plain_label(name: str) -> bool:
    return bool(re.fullmatch(r"(is|tx)?(fraud|class|label|target)", "".join(words(name))))


def is_label(name: str) -> bool:
    spelt = re.search(r"fra?u?d|chargeback|label|target", name.lower())
    return bool(spelt or CHARGEBACK.intersection(words(name)))


def party_rank(name: str) -> int | None:
    """For a column that names a party to the payment: lower the more it is like a card."""
    named = set(words(name))
    if not named <= {*PARTY, *ID, "credit", "name", "address"} or re.search(r"[2-9]$", name):
        return None  # card2 and card3 describe the card; they aren't cards
    return min((PARTY.index(word) for word in named if word in PARTY), default=None)


def is_change_time(name: str) -> bool:
    """Like updated_at."""
    named = set(words(name))
    return bool(named & _CHANGED) and named <= _CHANGED | TIME | {"at", "on", "last"}


def is_valid_from(name: str) -> bool:
    named, starts = set(words(name)), {"from", "since", "start"}
    telling = {"effective", "asof", "of", "day", *starts, *_CHANGED, *TIME}
    return bool(named & telling) and named <= _VALIDITY | starts


def is_valid_until(name: str) -> bool:
    named, ends = set(words(name)), {"to", "until", "end"}
    return bool(named & ends) and named <= _VALIDITY | ends
