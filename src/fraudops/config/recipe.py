"""The contents of a file in pipelines/."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StrictBool, StrictFloat, StrictInt, model_validator

from fraudops.config.settings import Strict

Value = StrictBool | StrictInt | StrictFloat | str | None
Params = dict[str, Value]


class Range(Strict):
    """Whole numbers if both ends are whole, and real numbers otherwise."""

    low: StrictInt | float
    high: StrictInt | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be at most high, and above 0 on a log scale.")
        return self


class Recipe(Strict):
    """A pipeline: its preprocessing, its model family, and how its `space` is searched."""

    model_config = ConfigDict(coerce_numbers_to_str=False)

    model: str
    estimator: str | None = None  # with `model: estimator`, a class such as sklearn.svm.SVC
    scaler: str = "zscore"
    squash: bool = False  # compress heavy tails before scaling
    sequence: bool = False
    selector: str = "none"
    resamplers: Annotated[tuple[str, ...], Field(min_length=1)] = ("none",)
    ratio: float = Field(0.5, gt=0, le=1)  # frauds per legitimate row, after resampling
    sampler: str = "tpe"
    # All but AP judge the model's own decision, at 0.5 and the class balance it was fitted on.
    objective: Literal["ap", "accuracy", "precision", "f1", "g_mean", "mcc"] = "ap"
    prune: bool = True
    trials: int = Field(10, ge=1)
    bag: int = Field(1, ge=1, le=10)  # how many of the best trials may be fitted and averaged
    max_rows: int = Field(400_000, ge=500)
    budget_share: float = Field(1, gt=0)
    space: dict[str, Range | Annotated[list[Value], Field(min_length=1)] | Value] = {}
    start: tuple[Params, ...] = ()
    paper: dict[str, Any] = {}  # only `reproduce` reads it, and checks it

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.estimator and self.model != "estimator":
            raise ValueError("`estimator` goes with `model: estimator`.")
        return self

    @property
    def dimensions(self) -> dict[str, Range | list[Value]]:
        """What the search chooses, the resampler included."""
        searched = {k: v for k, v in self.space.items() if isinstance(v, Range | list)}
        return {"resampler": list(self.resamplers), **searched}

    @property
    def searches(self) -> bool:
        """Whether there is anything to choose."""
        return any(isinstance(v, Range) or len(v) > 1 for v in self.dimensions.values())

    @property
    def constants(self) -> Params:
        """The hyperparameters that the space fixes."""
        return {k: v for k, v in self.space.items() if not isinstance(v, Range | list)}

    @property
    def starts(self) -> list[Params]:
        """The first trials, less any value that an edit has put outside the space."""
        dimensions = self.dimensions

        def inside(name: str, value: Value) -> bool:
            allowed = dimensions.get(name, [])
            if isinstance(allowed, Range):
                return isinstance(value, int | float) and allowed.low <= value <= allowed.high
            return value in allowed

        return [{k: v for k, v in start.items() if inside(k, v)} for start in self.start]
