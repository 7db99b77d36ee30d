"""The kinds of history feature. Adding one takes a file, and a line in `KINDS`."""

from fraudops.features.kinds import activity, declines, habit, outcomes, pairs, sequence, travel
from fraudops.features.kinds.base import Kind
from fraudops.features.spec import FeatureSpec, Key

KINDS: dict[str, type[Kind]] = {
    "activity": activity.Activity,
    "habit": habit.Habit,
    "outcomes": outcomes.Outcomes,
    "declines": declines.Declines,
    "travel": travel.Travel,
}


def of(spec: FeatureSpec) -> dict[Key, Kind]:
    """Every block that the spec could have, in column order."""
    found: dict[Key, Kind] = {}
    if spec.steps:
        found["sequence",] = sequence.Sequence(spec, spec.entities[0])
    for entity in spec.entities:
        found |= {(name, entity): kind(spec, entity) for name, kind in KINDS.items()}
    for entity, other in spec.pairs:
        found["pairs", entity, other] = pairs.Pairs(spec, entity, other)
    for number, extra in enumerate(spec.settings.extra):
        found["extra", str(number)] = activity.Activity(spec, " + ".join(extra.by), extra)
    return found
