"""Whether the feed is broken.

`ingest` keeps a broken batch out, but what the HTTP scorer decided reaches the ledger unchecked.
"""

from typing import Any

import numpy as np

from fraudops.config.registry import Version
from fraudops.data import expectations, rejections
from fraudops.monitoring.drift import Calendar

_NEWEST = 200  # rows: a fault that began an hour ago is lost in the whole day


def faults(calendar: Calendar, champion: Version) -> list[dict[str, Any]]:
    observed, rows = calendar.observed, calendar.rows
    found = [
        {"name": folder, "message": f"a batch was set aside in {folder}: {reason}"}
        for folder, reason in rejections.outstanding(
            observed.layout, observed.scores.ledger
        ).items()
    ]
    usual = rows[calendar.is_ordinary(rows)]
    today = rows[(calendar.day[rows] == calendar.length - 1) & ~calendar.is_ordinary(rows)]
    if not (len(usual) and len(today)):
        return found
    spec = observed.scores.detector(champion).manifest.spec
    for name in spec.kinds:
        column = observed.history.table[name]
        before = column.iloc[usual[:: len(usual) // 50_000 + 1]]
        filled = expectations.least_filled(before)
        scale = expectations.usual_scale(before) if name in spec.numbers else None
        for new in (column.iloc[today], column.iloc[today[-_NEWEST:]]):
            if new.notna().mean() < expectations.with_slack(filled, len(new)):
                problem = f"is missing in {new.isna().mean():.0%} of the newest rows"
            elif scale and new.count() >= expectations.FEWEST_FOR_MEDIAN:
                if scale[0] <= new.median() <= scale[1]:
                    continue
                factor = np.float64(new.median()) / before.median()
                problem = f"is {factor:.3g} times its usual size: has its unit changed?"
            else:
                continue
            found.append({"name": name, "message": f"{name} {problem}"})
            break
    return found
