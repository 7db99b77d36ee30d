"""A new table's labels, from its own column or from a file."""

import pandas as pd

from fraudops.errors import InputError
from fraudops.reading import labelling, schema
from fraudops.reading.inference import additions
from fraudops.reading.inference.draft import Draft


def take_file(draft: Draft, raw: pd.DataFrame) -> None:
    """Put a file's labels into the table. A payment's last one stands."""
    settings = draft.settings
    if not (id := settings.get("id")):
        raise InputError("--labels needs the payments' id. Name it with --id.")
    draft.kinds.setdefault(settings["label"], "label")
    own = labelling.describe_file(raw, id, settings["label"], settings.get("label_time"))
    fraud, legit = draft.label_words
    if (fraud or legit) and settings["label"] not in draft.table:
        own = own._replace(label=own.label or labelling.find_label(raw, list(raw), fraud + legit))
        if not own.label:
            raise InputError("No column of the file of labels holds the values that you named.")
        settings |= labelling.all_words(raw[own.label], fraud, legit)
    early = additions.before_joining(draft, [id, *filter(None, [settings.get("time")])])
    time_kind = schema.kind_of(early[settings["time"]]) if "time" in settings else None
    labels = labelling.read_file(
        raw,
        own if time_kind else own._replace(time=None),
        draft.roles.notation,
        time_kind or "date",
    )
    labels = labels.dropna(subset="label")
    known = labels["id"].isin(early[id])
    if not (known.any() or draft.is_sample):
        raise InputError(f"No {own.id} in the file of labels is the {id} of a payment.")
    draft.unmatched = labels if draft.is_sample else labels[~known]
    if "time" in labels:
        labels = labels.sort_values("time", kind="stable", na_position="first")
        name = own.time if own.time not in (*draft.kinds, *settings["derive"]) else "label_time"
        draft.settle("label_time", [str(name)], "from --labels")
        draft.kinds.setdefault(settings["label_time"], schema.kind_of(labels["time"]))
    standing = labels[labels["label"] == labels.groupby("id")["label"].transform("last")]
    draft.listed_labels = standing.drop_duplicates("id").set_index("id")
    put_listed(draft, early)


def put_listed(draft: Draft, with_id: pd.DataFrame) -> None:
    """Give the table the labels that the file lists. `with_id` is the table with its ids."""
    settings = draft.settings
    found = draft.listed_labels.reindex(with_id[settings["id"]]).set_axis(with_id.index)
    for role, column in (("label", "label"), ("label_time", "time")):
        if column in found:
            before = draft.table.get(settings[role], found[column])
            draft.table[settings[role]] = found[column].where(found["label"].notna(), before)


def check(draft: Draft) -> None:
    """Refuse a table of one class, unless it labels only its frauds."""
    label = draft.table[draft.roles.label]
    if label.hasnans and label.min() == 1 and "unlabelled" not in draft.settings:
        draft.settings["unlabelled"] = "legitimate"
        draft.notes.append(
            "Only frauds are labelled, so every other payment counts as legitimate "
            "once the label delay has passed."
        )
    if assumed(draft).nunique() < 2:
        raise InputError(f"Column {label.name!r} needs both frauds and legitimate rows.")


def assumed(draft: Draft) -> pd.Series:
    label = draft.table[draft.roles.label]
    return label.fillna(0) if draft.roles.unlabelled == "legitimate" else label
