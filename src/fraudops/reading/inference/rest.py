"""The rest of a table whose roles were worked out from a sample."""

from dataclasses import replace

import pandas as pd

from fraudops.reading import schema
from fraudops.reading.inference import additions, labels
from fraudops.reading.inference.draft import Draft


def typed(draft: Draft, raw: pd.DataFrame) -> pd.DataFrame:
    """Some rows as they were read, made into what `draft.table` would hold of them."""
    kinds = {name: kind for name, kind in draft.kinds.items() if name in raw}
    own = replace(draft, table=schema.conform(raw, kinds, draft.roles.notation))
    if len(draft.listed_labels):
        labels.put_listed(own, additions.before_joining(own, [str(draft.roles.id)]))
    return additions.with_made(own)
