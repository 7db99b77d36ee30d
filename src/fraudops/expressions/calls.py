"""The calls inside an expression, each as an expression of its own."""

from collections.abc import Mapping
from contextlib import suppress

from fraudops.errors import InputError
from fraudops.expressions.expression import Expression, parse
from fraudops.expressions.terms import Type


def calls_on(text: str, types: Mapping[str, Type], source: str) -> dict[str, Expression]:
    """Each call or cast of built-in functions that reads only these columns, by its SQL."""
    from sqlglot import exp

    from fraudops.expressions import syntax

    found = {}
    for node in syntax.tree(text, source).find_all(exp.Anonymous, exp.Cast):
        with suppress(InputError):
            found[node.sql("duckdb")] = parse(node.sql("duckdb"), types)
    return found
