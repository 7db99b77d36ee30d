"""Labels as people have them: in any words, for frauds only, or in a file of their own."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fraudops.config.settings import Kind, Notation
from fraudops.errors import InputError
from fraudops.reading import kinds, naming, schema
from fraudops.reading.cells import cleaned, label_of, label_word, refuse

_MOST_WORDS = 20


class LabelFile(NamedTuple):
    """The columns of a file of labels. Without one for the label, each row is a fraud."""

    id: str
    label: str | None
    time: str | None


def find_label(raw: pd.DataFrame, names: list[str], words: list[str]) -> str | None:
    """The column that is named as a label, or that holds the user's own words for one."""
    most = _MOST_WORDS if words else 2

    def holds_the_words(name: str) -> bool:
        return {*map(label_word, words)} <= {*_words_of(raw[name])}

    searches = (
        lambda name: naming.is_plain_label(name),
        lambda name: naming.is_label(name) and kinds.distinct(raw[name]) <= most,
        lambda name: words and kinds.distinct(raw[name]) <= most and holds_the_words(name),
    )
    for search in searches:
        candidates = [name for name in names if search(name)]
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            raise InputError(f"The label could be {' or '.join(candidates)}. Name it with --label.")
    return None


def no_label(raw: pd.DataFrame, names: list[str]) -> InputError:
    """The error for a table without a label. It suggests flags, but never picks one."""
    flags = [name for name in names if 0 < kinds.distinct(raw[name]) <= 3][:10]
    could = f" By their values, it could be: {', '.join(flags)}." if flags else ""
    return InputError(
        f"No column looks like a fraud label. Name it with --label, or give a file of chargebacks "
        f"with --labels.{could}"
    )


def all_words(column: pd.Series, fraud: list[str], legit: list[str]) -> dict[str, list[str]]:
    """What each of the column's values means, given the user's words for one class or both.

    The answer holds the settings fraud_values, legit_values and unknown_values.
    """
    found = _words_of(column)
    for option, words in (("--fraud-value", fraud), ("--legit-value", legit)):
        if words and not {*map(label_word, words)} & {*found}:
            raise InputError(f"Column {column.name!r} holds no value that {option} names.")
    others = [word for word in found if word not in map(label_word, (*fraud, *legit))]
    if len(others) > _MOST_WORDS:
        raise InputError(f"Column {column.name!r} has too many different values for a label.")
    if fraud and legit:
        return {"fraud_values": fraud, "legit_values": legit, "unknown_values": others}
    if len(others) > 1:
        option = "--legit-value" if fraud else "--fraud-value"
        raise InputError(
            f"Column {column.name!r} has {len(others)} other values. Name those that {option} "
            "stands for; the rest will mean that the label is unknown."
        )
    return {"fraud_values": fraud or others, "legit_values": legit or others, "unknown_values": []}


def _words_of(column: pd.Series) -> list[str]:
    values = cleaned(column).dropna().unique()
    return sorted({label_word(value) for value in values if label_of(value) is not None})


def describe_file(raw: pd.DataFrame, id: str, label: str | None, time: str | None) -> LabelFile:
    """Find the columns of a file of labels, given the names that the workspace has for them."""
    names = list(raw.columns)
    if not (own_id := schema.find_column(id, names)):
        raise InputError(f"The file of labels lacks the payments' id, {id}.")
    names.remove(own_id)
    own_time = schema.find_column(time, names) if time else None
    if not own_time:
        dates = [name for name in names if _could_date_a_label(raw[name])]
        dates = [name for name in dates if naming.LABEL.intersection(naming.words(name))] or dates
        if len(dates) > 1:
            raise InputError(
                f"The labels could be dated by {' or '.join(dates)}. Keep one, or name it "
                f"{time or 'label_time'}."
            )
        own_time = next(iter(dates), None)
    names = [name for name in names if name != own_time]
    own_label = schema.find_column(label, names) if label else None
    # A column such as chargeback_reason says nothing of whether it was fraud.
    flags = [n for n in names if naming.is_plain_label(n) or _holds_labels(raw[n])]
    return LabelFile(own_id, own_label or find_label(raw, flags, []), own_time)


def dates_a_label(column: pd.Series) -> bool:
    """Like `reported` or `chargeback_date`."""
    named = naming.LABEL.intersection(naming.words(str(column.name)))
    return bool(named) and _could_date_a_label(column)


def names_chargebacks(path: str | Path) -> bool:
    return bool(naming.CHARGEBACK.intersection(naming.words(Path(path).name)))


def _could_date_a_label(column: pd.Series) -> bool:
    named = naming.TIME.intersection(naming.words(str(column.name)))
    return bool(named) or kinds.by_values(column) == "date"


def _holds_labels(column: pd.Series) -> bool:
    return kinds.distinct(column) <= 2 and -1 not in map(label_of, _words_of(column))


def read_file(
    raw: pd.DataFrame, columns: LabelFile, notation: Notation, time_kind: Kind
) -> pd.DataFrame:
    """The typed columns `id`, `label` and, if the file has one, `time`."""
    wanted: dict[str | None, Kind] = {
        columns.id: "text",
        columns.label: "label",
        columns.time: time_kind,
    }
    table = schema.conform(raw, {name: kind for name, kind in wanted.items() if name}, notation)
    refuse(table[columns.id], table[columns.id].isna(), "is missing its id")
    if columns.time and not columns.label and table[columns.time].isna().mean() > 0.5:
        raise InputError(
            f"Each row would be taken for a fraud, but most have no {columns.time}. Keep only the "
            "chargebacks, or add a column of labels."
        )
    labels = table.rename(columns={own: role for role, own in columns._asdict().items()})
    return labels if columns.label else labels.assign(label=1.0)
