"""From text to sqlglot's tree, and errors that point into the text."""

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.duckdb import DuckDBParser

from fraudops.errors import InputError

LONGEST = 100_000  # characters
DEEPEST = 150  # levels of the tree; Python's stack holds each of them several times
_KEYWORD_FUNCTIONS = ("CAST", "TRY_CAST", "EXTRACT")


class _Parser(DuckDBParser):
    """Leaves each call as it was written, where sqlglot would translate those that it knows."""

    FUNCTIONS = {}
    FUNCTION_PARSERS = {name: DuckDBParser.FUNCTION_PARSERS[name] for name in _KEYWORD_FUNCTIONS}


class NodeError(Exception):
    """What is wrong with a part of an expression."""

    def __init__(self, node: exp.Expr, problem: str) -> None:
        starts = [part.meta["start"] for part in node.walk() if "start" in part.meta]
        self.place, self.problem = min(starts, default=0), problem


def error_at(source: str, place: int, problem: str) -> InputError:
    """The error for a problem at `place`, counted from 0.

    The expression isn't quoted in it, since it may name a card.
    """
    return InputError(f"{source}, at character {place + 1}: {problem}")


def tree(text: str, source: str) -> exp.Expr:
    """Parse one expression. It raises InputError, which calls the text `source`."""
    if len(text) > LONGEST:
        raise error_at(source, LONGEST, f"The limit is {LONGEST:,} characters.")
    dialect, too_deep = DuckDB(), "It is nested too deeply. Split it, or use IN for a list."
    try:
        found = _Parser(dialect=dialect).parse(dialect.tokenize(text), text)
    except TokenError:
        place = max(text.rfind("'"), text.rfind('"'), 0)
        raise error_at(source, place, "A quote or a comment is left open. Close it.") from None
    except ParseError as error:
        first = error.errors[0]
        before = text.split("\n")[: first["line"] - 1]
        place = sum(len(line) + 1 for line in before) + first["col"] - len(first["highlight"])
        problem = "Something is missing or out of place. Check the operators, commas and brackets."
        if text.count("(") != text.count(")"):
            problem = "The brackets don't match. Close each one that is opened."
        raise error_at(source, place, problem) from None
    except RecursionError:
        raise error_at(source, 0, too_deep) from None
    if len(found) != 1 or found[0] is None:
        raise error_at(source, max(text.find(";"), 0), "Write one expression, such as amount * 2.")
    if any(node.depth > DEEPEST for node in found[0].walk()):
        raise error_at(source, 0, too_deep)
    return found[0]


def name_of(node: exp.Expr) -> str | None:
    """The column that a node names. A feature's name has dots, as in card_id.count_10m."""
    if isinstance(node, exp.Column):
        return ".".join(part.name for part in node.parts)
    return None
