"""The rows of the speed table, and its Markdown."""

from dataclasses import dataclass

from measure import Measured

HEAD = ("work", "input", "ours", "peer", "ratio", "floor", "goal", "met")


@dataclass
class Row:
    work: str
    input: str
    peer_name: str = ""
    floor: float | None = None
    goal: float | None = None
    # What floor and goal bound: the peer's time over ours (x), our time (s), or `growth` (%).
    unit: str = "x"
    ours: Measured | None = None
    peer: Measured | None = None
    growth: float | None = None
    note: str = ""
    error: str = ""
    void: bool = False  # ours never got as far as the peer, so there is no ratio

    @classmethod
    def load(cls, fields):
        sides = {side: fields[side] and Measured(**fields[side]) for side in ("ours", "peer")}
        return cls(**fields | sides)

    def require(self, holds, otherwise):
        """Fail the row where the two sides didn't do the same work."""
        if not holds:
            raise AssertionError(otherwise)

    @property
    def ratio(self):
        if self.ours and self.peer and not (self.error or self.void):
            return self.peer.seconds / self.ours.seconds
        return None

    def meets(self, target):
        if self.unit == "x":
            return self.ratio is not None and self.ratio >= target
        return (self.ours.seconds if self.unit == "s" else self.growth) <= target

    @property
    def verdict(self):
        if self.error:
            return f"**failed**: {self.error}"
        targets = {"goal": self.goal, "floor": self.floor}
        met = [self.meets(target) and name for name, target in targets.items() if target]
        return next(filter(None, met), "**no**") if met else ""

    def cells(self):
        unit = " s" if self.unit == "s" else self.unit
        return (
            self.work,
            self.input,
            "; ".join(filter(None, [_cost(self.ours), self.note])),
            ": ".join(filter(None, [self.peer_name, _cost(self.peer)])),
            f"{_figure(self.ratio)}x" if self.ratio else "",
            *(f"{_figure(target)}{unit}" if target else "" for target in (self.floor, self.goal)),
            self.verdict,
        )


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.{3 if value >= 1 else 2}g}"


def _cost(measured):
    if not measured:
        return ""
    scale, unit = (1, "s") if measured.seconds >= 0.1 else (1000, "ms")
    return f"{_figure(measured.seconds * scale)} {unit}, {measured.memory / 1e6:,.0f} MB"


def line(cells):
    return "| " + " | ".join(cell.replace("|", "/") for cell in cells) + " |"


def markdown(rows):
    return "\n".join([line(HEAD), "|---" * len(HEAD) + "|", *(line(row.cells()) for row in rows)])
