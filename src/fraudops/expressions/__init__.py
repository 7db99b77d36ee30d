"""SQL expressions, as DuckDB reads them, on a whole table or on one row.

>>> large = parse("amount > 100 AND channel = 'online'", {"amount": "number", "channel": "text"})
>>> large.on_row({"amount": 250.0, "channel": "online"})
True

There are no queries, and no function touches a file. Where SQL would fail on a value, or give an
infinity, the result is missing: one odd payment must not stop the others from being scored.
"""

from fraudops.expressions.expression import Expression, compared, names_in, parse, quoted
from fraudops.expressions.terms import Function, Type

__all__ = ["Expression", "Function", "Type", "compared", "names_in", "parse", "quoted"]
