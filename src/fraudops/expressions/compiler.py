"""From sqlglot's tree to terms: names are found, types checked, and the unlisted refused."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from sqlglot import exp

from fraudops.config.settings import DAY
from fraudops.errors import unknown
from fraudops.expressions import functions, operators, times
from fraudops.expressions.syntax import NodeError, name_of
from fraudops.expressions.terms import (
    Function,
    Term,
    Type,
    and_or,
    call,
    case_when,
    column,
    constant,
)

_SYMBOLS = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
    exp.Pow: "^",
    exp.DPipe: "||",
}
_COMPARISONS = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_FIXED = {
    exp.Not: operators.NOT,
    exp.Like: operators.LIKE,
    exp.ILike: operators.ILIKE,
}
_SQL_TYPES: dict[str, tuple[Type, Function | None]] = {
    **dict.fromkeys(["DOUBLE", "FLOAT"], ("number", None)),
    **dict.fromkeys(["INT", "BIGINT", "SMALLINT"], ("number", operators.TO_WHOLE)),
    **dict.fromkeys(["TEXT", "VARCHAR"], ("text", None)),
    **dict.fromkeys(["TIMESTAMP", "TIMESTAMPNTZ", "DATETIME"], ("date", None)),
    "DATE": ("date", operators.TO_DAY),
    "TIME": ("interval", None),
    "BOOLEAN": ("boolean", None),
}
_SQL_NAMES = {"number": "DOUBLE", "text": "TEXT", "date": "TIMESTAMP", "interval": "TIME"}
_WORDS = {
    "number": "a number",
    "text": "text",
    "boolean": "a condition",
    "date": "a date",
    "interval": "an interval",
    None: "NULL",
}
# A code may be stored as a number, and a flag as 0 or 1.
_IMPLICIT_CASTS = {("number", "text"), ("number", "boolean"), ("boolean", "number")}
_SPECIAL = ("concat", "concat_ws", "nullif", *functions.OF_ANY_TYPE)


class Compiler:
    """Makes the term of a tree. `columns` then lists the names that it reads."""

    def __init__(self, types: Mapping[str, Type], extra: Mapping[str, Function]) -> None:
        self._types, self._functions = types, {**functions.FUNCTIONS, **extra}
        self.columns: dict[str, Type] = {}

    def term(self, node: exp.Expr) -> Term:
        """Compile a node and all beneath it. It raises NodeError for what can't be compiled."""
        kind = type(node)
        if kind in _SYMBOLS:
            return self._call(node, operators.ARITHMETIC[_SYMBOLS[kind]], _operands(node))
        if kind in _COMPARISONS:
            return self._compare(_COMPARISONS[kind], *_operands(node))
        if kind in _FIXED:
            return _negated(node, self._call(node, [_FIXED[kind]], _operands(node)))
        if name := name_of(node):
            return self._column(node, name)
        match node:
            case exp.And() | exp.Or():
                sides = (_converted(side, self.term(side), "boolean") for side in _operands(node))
                return and_or(kind is exp.Or, *sides)
            case exp.Paren():
                return self.term(node.this)
            case exp.Null():
                return constant(None, None)
            case exp.Boolean():
                return constant(node.this, "boolean")
            case exp.Literal() if node.is_string:
                return constant(node.this, "text")
            case exp.Literal():
                return call(operators.CASTS["text", "number"], constant(node.this, "text"))
            case exp.Neg():
                return self._call(node, operators.NEGATIVE, [node.this])
            case exp.Is() | exp.NullSafeEQ():
                return _negated(node, self._not_distinct(*_operands(node)))
            case exp.NullSafeNEQ():
                return call(operators.NOT, self._not_distinct(*_operands(node)))
            case exp.Between() if not node.args.get("symmetric"):
                above = self._compare(operator.ge, node.this, node.args["low"])
                below = self._compare(operator.le, node.this, node.args["high"])
                return and_or(False, above, below)
            case exp.In() if node.expressions:
                return self._is_in(node.this, node.expressions)
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"))
            case exp.If():
                return self._case(None, [node], node.args.get("false"))
            case exp.Cast():
                return self._cast(node)
            case exp.Interval():
                return self._interval(node)
            case exp.Extract():
                return self._function(node, node.name.lower(), [node.expression])
            case exp.Anonymous():
                return self._function(node, node.name.lower(), node.expressions)
            case exp.Alias():
                problem = "An operator is missing. A name with spaces goes in double quotes."
                raise NodeError(node.args["alias"], problem)
        raise NodeError(
            node, "That is not allowed here. Use columns, operators, CASE and functions."
        )

    def _column(self, node: exp.Expr, name: str) -> Term:
        alike = [own for own in self._types if own.casefold() == name.casefold()]
        if name not in self._types:
            if len(alike) != 1:
                hint = " Text goes in single quotes." if node.this.args.get("quoted") else ""
                raise NodeError(node, f"{unknown('column', name, self._types)}{hint}")
            name = alike[0]
        self.columns[name] = self._types[name]
        return column(name, self._types[name])

    def _call(self, node: exp.Expr, forms: Sequence[Function], nodes: Sequence[exp.Expr]) -> Term:
        """Apply the first of a function's `forms` that suits the arguments' types."""
        terms = [self.term(argument) for argument in nodes]
        fitting = (
            form
            for form in forms
            if all(term.type in (type, None) for term, type in zip(terms, form.takes, strict=False))
        )
        if (function := next(fitting, None)) is None:
            function = forms[0]
            if len(forms) > 1 and any(term.type in ("date", "interval") for term in terms):
                problem = "A date moves by an interval, such as INTERVAL 1 DAY * days."
                raise NodeError(node, problem)
        terms = list(map(_converted, nodes, terms, function.takes, strict=False))
        if function.check:
            try:
                function.check(*(term.value for term in terms))
            except ValueError as error:
                raise NodeError(node, str(error)) from None
        return call(function, *terms)

    def _in_one_type(
        self, nodes: Sequence[exp.Expr], compared: bool = False
    ) -> tuple[Type, list[Term]]:
        """The nodes' terms, in one type. A code that is compared with a number is read as one."""
        terms = [self.term(node) for node in nodes]
        found = {term.type for term in terms}
        order: tuple[Type, ...] = ("date", "interval", "number", "boolean", "text")
        type = next((type for type in order if type in found), order[2])
        for place, (node, term) in enumerate(zip(nodes, terms, strict=True)):
            if "text" in found and term.type == "number" and abs(term.value or 0) >= 1e15:
                raise NodeError(node, "So long a number loses digits. Put it in single quotes.")
            if compared and (term.type, type) == ("text", "number") and not term.constant:
                terms[place] = call(operators.CASTS["text", "number"], term)
        return type, [_converted(n, term, type) for n, term in zip(nodes, terms, strict=True)]

    def _compare(self, compare: Callable[[Any, Any], Any], *nodes: exp.Expr) -> Term:
        type, terms = self._in_one_type(nodes, compared=True)
        return call(operators.comparison(compare, type), *terms)

    def _not_distinct(self, *nodes: exp.Expr) -> Term:
        type, terms = self._in_one_type(nodes, compared=True)
        return call(operators.not_distinct(type), *terms)

    def _is_in(self, node: exp.Expr, options: Sequence[exp.Expr]) -> Term:
        type, (term, *others) = self._in_one_type([node, *options], compared=True)
        result = call(operators.is_in(type, {o.value for o in others if o.constant}), term)
        for other in others:
            if not other.constant:
                equal = call(operators.comparison(operator.eq, type), term, other)
                result = and_or(True, result, equal)
        return result

    def _case(
        self, subject: exp.Expr | None, branches: Sequence[exp.Expr], default: exp.Expr | None
    ) -> Term:
        results = [branch.args["true"] for branch in branches]
        type, (*values, otherwise) = self._in_one_type([*results, default or exp.Null()])
        conditions = [
            self._compare(operator.eq, subject, branch.this)
            if subject
            else _converted(branch.this, self.term(branch.this), "boolean")
            for branch in branches
        ]
        return case_when(type, conditions, values, otherwise)

    def _cast(self, node: exp.Cast) -> Term:
        if (name := node.to.this.name) not in _SQL_TYPES:
            raise NodeError(
                node, "Cast to DOUBLE, INTEGER, TEXT, BOOLEAN, TIMESTAMP, DATE or TIME."
            )
        (type, finish), term = _SQL_TYPES[name], self.term(node.this)
        term = _converted(node.this, term, type, explicit=True)
        return call(finish, term) if finish else term

    def _interval(self, node: exp.Interval) -> Term:
        lengths = {**times.LENGTHS, "week": 7 * DAY}
        if (unit := node.text("unit").lower().removesuffix("s")) not in lengths:
            raise NodeError(node, f"Write it like INTERVAL 2 DAY, in one of: {', '.join(lengths)}.")
        count = _converted(node.this, self.term(node.this), "number")
        return call(operators.ARITHMETIC["*"][1], count, constant(lengths[unit], "interval"))

    def _function(self, node: exp.Expr, name: str, nodes: Sequence[exp.Expr]) -> Term:
        name = functions.SYNONYMS.get(name, name)
        if name in _SPECIAL:
            return self._of_any_type(node, name, nodes)
        if name not in self._functions:
            raise NodeError(node, str(unknown("function", name, [*self._functions, *_SPECIAL])))
        function = self._functions[name]
        most = len(function.takes)
        if not most - function.optional <= len(nodes) <= most:
            takes = ", ".join(_WORDS[type] for type in function.takes) or "nothing"
            raise NodeError(node, f"{name} takes: {takes}.")
        forms = [function, functions.EPOCH_OF_INTERVAL] if name == "epoch" else [function]
        return self._call(node, forms, nodes)

    def _of_any_type(self, node: exp.Expr, name: str, nodes: Sequence[exp.Expr]) -> Term:
        if len(nodes) < 2 or (name == "nullif" and len(nodes) > 2):
            raise NodeError(
                node, f"{name} takes two values{'' if name == 'nullif' else ' or more'}."
            )
        if name in ("concat", "concat_ws"):
            nodes = [exp.Literal.string(""), *nodes] if name == "concat" else nodes
            return self._call(node, [functions.concat_ws(len(nodes) - 1)], nodes)
        if name == "nullif":
            first, equal = self.term(nodes[0]), self._compare(operator.eq, *nodes)
            return case_when(first.type, [equal], [constant(None, first.type)], first)
        type, terms = self._in_one_type(nodes)
        return reduce(lambda a, b: call(functions.pairwise(name, type), a, b), terms)


def _operands(node: exp.Expr) -> list[exp.Expr]:
    return [node.this, node.expression] if node.expression else [node.this]


def _negated(node: exp.Expr, term: Term) -> Term:
    return call(operators.NOT, term) if node.args.get("negate") else term


def _converted(node: exp.Expr, term: Term, type: Type, explicit: bool = False) -> Term:
    """The term in this type. A constant in quotes is read as whatever is needed, as in SQL."""
    if term.type == type:
        return term
    if term.type is None:
        return constant(None, type)
    cast = operators.CASTS.get((term.type, type))
    if cast and (explicit or (term.type, type) in _IMPLICIT_CASTS or term.constant):
        converted = call(cast, term)
        if term.value is None or converted.value is not None:
            return converted
        raise NodeError(node, f"This can't be read as {_WORDS[type]}.")
    hint = f" Convert it with CAST(... AS {_SQL_NAMES[type]})." if cast else ""
    if term.type == "interval" or (term.type, type) == ("date", "number"):
        hint = " epoch(...) gives its seconds."
    elif (term.type, type) == ("number", "date"):
        hint = " to_timestamp(...) makes a date of seconds."
    raise NodeError(node, f"This is {_WORDS[term.type]}, where {_WORDS[type]} is needed.{hint}")
