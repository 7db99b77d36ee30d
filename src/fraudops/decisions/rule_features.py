"""The history features that rules name, whether or not the detector uses them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from fraudops.config.settings import duration
from fraudops.features.spec import FeatureSpec

_WINDOW = re.compile(r"\..+_(\d{1,5}[smhdw])$")


class Wanted(NamedTuple):
    spec: FeatureSpec  # it gathers rows just as the detector's does
    columns: dict[str, int]  # the features, and their places among its numbers


def candidates(detector: FeatureSpec, named: Collection[str]) -> list[Wanted]:
    """Every history feature over the detector's windows, then over the others that are named."""
    if not detector.has_history:
        return []
    own_columns = dict.fromkeys(("numbers", "categories", "dates", "clock", "names"), ())
    usual = detector.model_copy(update=own_columns)
    found = [Wanted(usual, _places(usual))]
    unmet = [name for name in named if name not in found[0].columns]
    matches = filter(None, map(_WINDOW.search, unmet))
    others = sorted({match[1] for match in matches if duration(match[1])}, key=duration)
    # Together where that will do. Some kinds of feature skip short windows if there is a long one.
    choices = [[window] for window in others]
    if len(others) > 1:
        choices.insert(0, others)
    for windows in choices:
        settings = detector.settings.model_copy(update={"windows": tuple(windows)})
        spec = usual.model_copy(update={"settings": settings})
        endings = tuple(f"_{window}" for window in windows)
        places = {name: place for name, place in _places(spec).items() if name.endswith(endings)}
        found.append(Wanted(spec, places))
    return found


def narrowed(candidates: list[Wanted], read: Collection[str]) -> list[Wanted]:
    """Only what it takes to compute the features that are `read`."""
    left, found = set(read), []
    for spec, columns in candidates:
        if own := left.intersection(columns):
            left -= own
            blocks = [b for b in spec.blocks().values() if own.intersection(f.name for f in b)]
            spec = spec.model_copy(update={"names": tuple(f.name for b in blocks for f in b)})
            found.append(Wanted(spec, {n: place for n, place in _places(spec).items() if n in own}))
    return found


def _places(spec: FeatureSpec) -> dict[str, int]:
    return {feature.name: place for place, feature in enumerate(spec.features())}
