"""The compiled passes of `encoding.Encoder`. A request can't wait for dozens of array calls."""

from typing import NamedTuple

import numpy as np

from fraudops.features.kernels import Array, compiled


class Plan(NamedTuple):
    """A fitted encoder, as arrays.

    Attributes:
        skip, fill, flagged, squashed, knees: As the encoder has them.
        hashes: Each category's known values in ascending order, one category after another.
        tables: Likewise their tables, each row by row.
        starts: [category, 3]: where its hashes, its table and its encoded columns begin. A last
            row gives where they end.
    """

    skip: int
    fill: Array
    flagged: Array
    squashed: Array
    knees: Array
    hashes: Array
    tables: Array
    starts: Array


@compiled
def lay_out(plan: Plan, numbers: Array, categories: Array, x: Array, ratios: Array) -> None:
    """Write the numbers, their flags and the categories into `x`.

    `ratios` gets each squashed column over its knee, as NumPy's arcsinh is the quicker by far.
    """
    skip, fill, flagged, squashed, knees, hashes, tables, starts = plan
    for row in range(len(x)):
        raw, own = numbers[row, skip:], x[row]
        for column in range(len(fill)):
            own[column] = fill[column] if np.isnan(raw[column]) else raw[column]
        for place in range(len(flagged)):
            own[len(fill) + place] = np.isnan(raw[flagged[place]])
        for place in range(len(squashed)):
            ratios[row, place] = own[squashed[place]] / knees[place]
    for category in range(len(starts) - 1):
        (hash_start, table_start, first), (hash_end, table_end, end) = (
            starts[category],
            starts[category + 1],
        )
        known, table = hashes[hash_start:hash_end], tables[table_start:table_end]
        look_up(known, table, categories[:, category], x[:, first:end])


@compiled
def look_up(known: Array, table: Array, hashes: Array, out: Array) -> None:
    """Give each hash its row of a flattened table, whose last row is for all unknown ones."""
    width = out.shape[1]
    for row, value in enumerate(hashes):
        place = np.searchsorted(known, value)
        if place < len(known) and known[place] != value:
            place = len(known)
        for column in range(width):
            out[row, column] = table[place * width + column]


@compiled
def put_columns(x: Array, columns: Array, values: Array) -> None:
    for row in range(len(x)):
        for place in range(len(columns)):
            x[row, columns[place]] = values[row, place]
