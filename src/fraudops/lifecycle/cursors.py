"""How far each query has been read, so that the next reading can leave older rows where they are.

This only saves work. The ledger takes no row twice, so a lost cursor costs one whole reading.
"""

import hashlib
from datetime import datetime
from typing import Any

import pandas as pd
from pandas.api import types

from fraudops.config.layout import Layout, read_json, write_json
from fraudops.config.settings import UNITS, Query, Roles, duration
from fraudops.reading import naming, schema

# A row is committed some time after it is stamped. Without a stamp, a chargeback may change a row
# for as long as the card schemes allow one.
_OVERLAP_IF_STAMPED, _OVERLAP = "1d", "180d"


class Cursor:
    """The place of one of the `databases` in params.yaml. A change to its query starts it anew."""

    def __init__(self, layout: Layout, source: Query, roles: Roles) -> None:
        self._layout, self._source, self._roles = layout, source, roles
        self._path = layout.data / "cursors.json"
        self._key = hashlib.sha256(source.model_dump_json().encode()).hexdigest()[:16]

    @property
    def since(self) -> dict[str, datetime | float]:
        """Where the next reading starts, in each column that shows a row's age."""
        noted = self._all().get(self._key)
        if not noted or noted["batches"] > self._layout.batches():  # the ledger has been restored
            return {}
        return {
            name: datetime.fromisoformat(first) if isinstance(first, str) else first
            for name, first in noted["since"]
        }

    def advance(self, raw: pd.DataFrame) -> None:
        """Note that the ledger has these rows. The next reading starts an overlap earlier."""
        roles, source = self._roles, self._source
        named = source.changed and schema.require_column(source.changed, raw.columns)
        changed = named or next(filter(naming.is_change_time, raw.columns), None)
        names = [changed] if changed else [n for n in (roles.time, roles.label_time) if n in raw]
        if not names or raw[names[0]].isna().all():
            return
        overlap = duration(source.overlap or (_OVERLAP_IF_STAMPED if changed else _OVERLAP))
        clock = raw[names[0]]
        if types.is_datetime64_any_dtype(clock):
            newest = min(pd.to_datetime(clock, utc=True).max(), pd.Timestamp.now("UTC"))
            first = (newest.tz_localize(None) - pd.Timedelta(microseconds=overlap)).isoformat()
        elif types.is_numeric_dtype(clock) and not changed:
            first = float(clock.max()) - overlap / UNITS[roles.time_unit]
        else:
            return  # the database would compare text, which need not be in the order of time
        noted = {"batches": self._layout.batches(), "since": [[name, first] for name in names]}
        write_json(self._path, self._all() | {self._key: noted})

    def _all(self) -> dict[str, Any]:
        return read_json(self._path) if self._path.exists() else {}
