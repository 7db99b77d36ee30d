"""Settling a new table's time and its label delay."""

import math

import numpy as np

from fraudops.config.settings import DAY
from fraudops.errors import InputError
from fraudops.reading import naming, schema
from fraudops.reading.cells import refuse
from fraudops.reading.inference import labels, timing
from fraudops.reading.inference.draft import Draft

_SLOW_CHARGEBACKS = 14  # days: twice the usual label delay


def find(draft: Draft, parts: list[str]) -> None:
    """`parts` are the columns that the user named as the time, if any."""
    table, settings = draft.table, draft.settings
    if not parts and "time" not in settings:
        free = [name for name in draft.free if name not in settings["categories"]]
        parts = timing.find_parts(table, draft.kinds, free)
        sure = len(parts) > 1 or any(map(naming.is_time, parts))
        if not sure:
            timing.refuse_unread(
                table, draft.kinds, [n for n in free if n not in parts], bool(parts)
            )
        if len(parts) == 1:
            draft.settle(
                "time",
                parts,
                "holds dates" if draft.kinds[parts[0]] == "date" else "named as a time",
            )
    if len(parts) > 1:
        if strangers := [name for name in parts if name not in draft.kinds]:
            raise InputError(f"{strangers[0]} can't be a part of the time. Derive the whole time.")
        for name in parts:
            refuse(table[name], table[name].isna(), "is missing its part of the time")
        settings["derive"]["+".join(parts)] = timing.from_parts(table, draft.kinds, parts)
        draft.settle("time", ["+".join(parts)], "made of its parts")
        draft.ignore(parts, "part of the time")


def drop_if_it_sorts_labels(draft: Draft) -> None:
    """Ignore any time by which the frauds and the legitimate rows lie apart."""
    table, settings, label = draft.table, draft.settings, labels.assumed(draft)
    others = timing.candidates(table, draft.kinds, draft.free)
    clocks = [*filter(None, [settings.get("time")]), *others]
    sorting = [name for name in clocks if timing.sorts_the_labels(table[name], label)]
    if settings.get("time") in sorting and not draft.side_tables:
        del settings["time"]
        draft.settle(
            "time",
            [n for n in others if n not in sorting and draft.kinds[n] == "date"],
            "holds dates",
        )
    if sorting := [name for name in sorting if name != settings.get("time")]:
        settings["ignore"] += sorting
        draft.why |= dict.fromkeys(sorting, "gives the label away")
        draft.notes.append(
            f"Ignoring {', '.join(sorting)}: the frauds and the legitimate rows come from "
            "different periods, so time gives the label away."
        )
    if "time" not in settings and (unused := ", ".join(filter(naming.is_time, draft.free))):
        draft.notes.append(
            f"{unused} can't serve as the time, so the rows will be split at random."
        )


def settle_delay(draft: Draft) -> None:
    """Choose the label delay, unless the user did, and keep the rows' order from leaking."""
    roles, table = draft.roles, draft.table
    days = np.ptp(schema.event_times(table, roles)) / DAY
    if "label_delay" not in draft.settings and days < 35:
        # Labels that come sooner than they would in life must not reach the features.
        delay = draft.settings["label_delay"] = f"{int(days // 7)}d"
        draft.label_history = False
        draft.notes.append(
            f"{days:.1f} days are too few for the usual label delay of 7d. It is set to "
            f"{delay}, and no feature uses earlier labels."
        )
    if "label_delay" not in draft.settings:
        _wait_for_chargebacks(draft, days)
    if roles.followed and timing.ties_sort_the_labels(table[roles.time], labels.assumed(draft)):
        draft.table, draft.shuffled = table.sample(frac=1, random_state=0, ignore_index=True), True
        draft.notes.append(
            "Rows with the same time were shuffled: their order gave the label away."
        )


def _wait_for_chargebacks(draft: Draft, days: float) -> None:
    """Lengthen the delay for slow chargebacks, whose frauds would be trained on as legitimate."""
    roles, table = draft.roles, draft.table
    if roles.unlabelled != "legitimate" or not roles.label_time:
        return
    frauds = table[(labels.assumed(draft) == 1) & table[roles.label_time].notna()]
    if frauds.empty:
        return
    reported = schema.microseconds(frauds[roles.label_time], roles.time_unit)
    wait = math.ceil(np.quantile(reported - schema.event_times(frauds, roles), 0.9) / DAY)
    if wait <= _SLOW_CHARGEBACKS:
        return
    delay = min(wait, int(days // 5))  # the splits' gaps must leave rows to train on
    draft.settings["label_delay"] = f"{delay}d"
    note = f"Nine in ten chargebacks come within {wait} days. The label delay is set to {delay}d"
    if delay < wait:
        note += (
            f", the most that {days:.0f} days of payments allow. Some recent frauds will count as "
            "legitimate: export a longer period if you can"
        )
    draft.notes.append(f"{note}.")
