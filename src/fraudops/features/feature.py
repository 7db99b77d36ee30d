"""One feature: its name, and its words in a reason."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Feature:
    name: str
    topic: str  # features that say the same thing; a reason quotes one per topic
    before: str  # a reason reads: before, the value, after
    after: str = ""
    unit: Literal["number", "seconds", "share", "weekday", "hour"] = "number"
    never: tuple[float, str] | None = None  # the value that means "never", and the words for it
    rests_on: str | None = None  # where that feature says "never", this one's value is a filler
