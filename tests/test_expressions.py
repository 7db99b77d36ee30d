"""SQL expressions give DuckDB's values, on a table and on a row, or are refused by their place."""

import random

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudops import InputError
from fraudops.expressions import Function, functions, names_in, parse

TYPES = {"x": "number", "y": "number", "s": "text", "u": "text", "t": "date", "d": "date"}
NUMBERS = [None, 0.0, 1.0, -1.0, 2.0, 0.5, 2.5, -3.5, 7.0, 161.83, -0.004, 86_401.0]
TEXTS = [None, "", "a", "ab", "Ab c", " a.b.c ", "12", "-3.5", "é%_", "4111 11", "a\nb"]
DATES = [None, "2025-01-06 07:53:48", "2024-02-29", "1969-12-31 23:59:59", "2025-12-31 12:00:00.25"]


def table_of(rows=120):
    rng = np.random.default_rng(0)
    pools = {"number": (NUMBERS, float), "text": (TEXTS, "str"), "date": (DATES, "datetime64[us]")}
    return pd.DataFrame(
        {
            name: pd.Series(rng.choice(np.array(pools[type][0], object), rows)).astype(
                pools[type][1]
            )
            for name, type in TYPES.items()
        }
    )


def plain(column):
    """As in a row: dates in microseconds, and None where missing."""
    values = column.astype("datetime64[us]").astype("int64") if column.dtype.kind == "M" else column
    return values.astype(object).where(column.notna(), None).tolist()


TABLE = table_of()
ROWS = [
    dict(zip(TABLE, row, strict=True))
    for row in zip(*(plain(TABLE[n]) for n in TABLE), strict=True)
]
DUCK = duckdb.connect()
DUCK.execute("SET TimeZone = 'UTC'; SET threads = 1")
DUCK.from_df(TABLE).create("rows")
DUCK.execute("CREATE MACRO finite(v) AS CASE WHEN isfinite(v::DOUBLE) THEN v::DOUBLE END")

# {n} is a number, {s} text, {b} a condition, {t} a date, {i} a small whole number, {p} a unit.
FORMS = {
    "n": [
        *(f"({{n}} {sign} {{n}})" for sign in "+-*/%"),
        *(f"{name}({{n}})" for name in ("abs", "sign", "floor", "ceil", "trunc", "round", "sqrt")),
        *(f"{name}({{n}})" for name in ("exp", "ln", "log10", "log2", "radians", "sin", "cos")),
        *(f"{name}({{n}})" for name in ("asin", "acos")),
        *(f"{name}({{n}}, {{n}})" for name in ("pow", "coalesce", "nullif", "greatest", "least")),
        *(f"{name}({{t}})" for name in ("year", "month", "day", "hour", "minute", "second")),
        *(f"{name}({{t}})" for name in ("dayofweek", "isodow", "dayofyear", "epoch")),
        "atan2({n} + 0.25, {n} + 0.25)",
        "(- {n})",
        "pi()",
        "round({n}, {i})",
        "(CAST(x AS BIGINT) // {i})",
        "CAST(x * y AS BIGINT)",
        "CAST({b} AS INTEGER)",
        "TRY_CAST(s AS DOUBLE)",
        "length({s})",
        "strpos({s}, {s})",
        "extract(hour FROM {t})",
        "epoch({t} - {t})",
        "date_diff({p}, {t}, {t})",
        "CASE WHEN {b} THEN {n} WHEN {b} THEN {n} END",
        "CASE {s} WHEN {s} THEN {n} ELSE {n} END",
        "if({b}, {n}, {n})",
    ],
    "s": [
        *(f"{name}({{s}})" for name in ("lower", "upper", "trim")),
        *(f"{name}({{s}}, {{i}})" for name in ("substr", "left", "right")),
        *(f"{name}({{s}}, {{s}})" for name in ("concat", "coalesce", "nullif", "least", "trim")),
        *(f"{name}({{s}}, {{s}}, {{s}})" for name in ("replace", "concat_ws")),
        "({s} || {s})",
        "({s} || CAST(x AS BIGINT))",
        "substr({s}, {i}, {i})",
        "split_part({s}, {s}, {i})",
        "lpad({s}, {i}, '0x')",
        "CAST({b} AS TEXT)",
        "CAST(date_trunc('second', {t}) AS TEXT)",
        "CASE WHEN {b} THEN {s} ELSE {s} END",
    ],
    "b": [
        *(
            f"({{{type}}} {sign} {{{type}}})"
            for type in "nst"
            for sign in ("=", "<>", "<", ">=", "IS DISTINCT FROM")
        ),
        *(f"({{{type}}} IS {no}NULL)" for type in "nstb" for no in ("", "NOT ")),
        *(f"({{s}} {like} {{s}})" for like in ("LIKE", "NOT LIKE", "ILIKE")),
        *(f"{name}({{s}}, {{s}})" for name in ("contains", "starts_with", "ends_with")),
        "({b} AND {b})",
        "({b} OR {b})",
        "(NOT {b})",
        "({b} IS TRUE)",
        "({b} IS NOT FALSE)",
        "({n} BETWEEN {n} AND {n})",
        "({n} NOT IN ({n}, 1, NULL))",
        "({n} IN (0, 2.5, 7))",
        "({s} IN ('a', {s}))",
        "({t} > '2025-01-01')",
        "({t} - {t} <= INTERVAL 1 DAY)",
        "CAST({n} AS BOOLEAN)",
    ],
    "t": [
        "({t} + INTERVAL 36 HOUR)",
        "({t} - INTERVAL 1 MINUTE * {i})",
        "CAST(CAST({t} AS DATE) AS TIMESTAMP)",
        "(CAST({t} AS DATE) + CAST({t} AS TIME))",
        "(CAST({t} AS DATE) + CAST('07:53' AS TIME))",
        "date_trunc({p}, {t})",
        "coalesce({t}, {t})",
        "greatest({t}, {t})",
        "make_timestamp(2024, {i}, 30, 23, 5, 1.5)",
        "CAST(make_date(2024, 2, 25 + {i}) AS TIMESTAMP)",
        "CAST(to_timestamp(x) AS TIMESTAMP)",
        "strptime('2025.' || s, '%Y.%m')",
    ],
}
LEAVES = {
    "n": ["x", "y", "x", "y", "0e0", "2e0", "25e-1", "CAST(NULL AS DOUBLE)"],
    "s": ["s", "u", "s", "u", "'a'", "''", "'.'", "'%b%'", "'_b'", "'a%'"],
    "b": ["(x > y)", "(s = u)", "TRUE", "FALSE", "CAST(NULL AS BOOLEAN)"],
    "t": ["t", "d"],
    "i": ["0", "1", "2", "6", "(-1)", "(-3)"],
    "p": ["'second'", "'minute'", "'hour'", "'day'", "'month'", "'year'"],
}


def written(rng, type, depth, form=None):
    """An expression, and the same for DuckDB, with a missing value for a failure or infinity."""
    if not form and (not depth or type not in FORMS):
        return (rng.choice(LEAVES[type]),) * 2
    first, *pieces = (form or rng.choice(FORMS[type])).split("{")
    ours = theirs = first
    for piece in pieces:
        inner = written(rng, piece[0], rng.randrange(depth))
        ours, theirs = ours + inner[0] + piece[2:], theirs + inner[1] + piece[2:]
    return ours, f"finite(TRY({theirs}))" if type == "n" else f"TRY({theirs})"


def check(ours, theirs):
    expression = parse(ours, TYPES)
    on_table = plain(expression.on_table(TABLE))
    assert [expression.on_row(row) for row in ROWS] == on_table, ours
    expected = plain(DUCK.sql(f"SELECT {theirs} AS v FROM rows").df()["v"])
    if expression.type == "number":
        found, wanted = np.array(on_table, float), np.array(expected, float)
        np.testing.assert_allclose(found, wanted, rtol=1e-12, err_msg=ours)
    else:
        assert on_table == expected, ours


def test_every_operator_and_function_gives_duckdbs_values():
    rng = random.Random(0)
    for type, forms in FORMS.items():
        for form in forms * 3:
            check(*written(rng, type, 1, form))
    every = " ".join(form for forms in FORMS.values() for form in forms)
    assert [name for name in functions.FUNCTIONS if f"{name}(" not in every] == ["distance_km"]


@settings(max_examples=300)
@given(st.randoms(use_true_random=True), st.sampled_from("nsbt"))
def test_nested_expressions_give_duckdbs_values(rng, type):
    check(*written(rng, type, 3))


@pytest.mark.parametrize(
    "text",
    ["x + y * 2 - 1", "-x ^ 2", "NOT x > 1 AND y < 2 OR s = 'a'", "s || u = 'aab'", "x - y - 1"],
)
def test_operators_bind_as_in_duckdb(text):
    check(text, text)


def test_a_distance_is_in_kilometres_along_the_earth():
    quarter = parse("distance_km(0, 10, x, 10)", TYPES).on_row({"x": 90.0})
    assert quarter == pytest.approx(10_007.5, abs=0.1)


def test_a_code_may_be_stored_as_a_number_or_as_text():
    row = {"x": 548293.0, "s": "5411"}
    assert parse("left(x, 4) || '/' || x", TYPES).on_row(row) == "5482/548293"
    assert parse("s = 5411 AND s BETWEEN 5000 AND 5999", TYPES).on_row(row) is True


def test_a_caller_adds_dotted_names_and_functions():
    stolen = {"a"}

    def known(value, name):
        if name != "stolen":
            raise ValueError("There is no such list.")

    in_list = Function(("text", "text"), "boolean", lambda card, _: card in stolen, check=known)
    types = {"card": "text", "card.count_10m": "number", "a+b.count_1d": "number"}
    text = """in_list(Card, 'stolen') OR card.count_10m + "a+b".count_1d >= 5"""
    rule = parse(text, types, {"in_list": in_list})
    assert rule.columns == types
    assert names_in(text) == ["Card", "card.count_10m", "a+b.count_1d"]
    table = pd.DataFrame(
        [["a", np.nan, 0], ["b", 5, 0], ["b", 1, 0], [None, 1, 0]], columns=[*types]
    )
    assert plain(rule.on_table(table)) == [True, True, False, None]
    assert plain(rule.on_table(table[:0])) == []
    stolen.add("b")
    assert rule.on_row({"card": "b", "card.count_10m": np.nan}) is True
    with pytest.raises(InputError, match="character 1: There is no such list"):
        parse("in_list(card, 'lost')", types, {"in_list": in_list})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 + amout", "character 5: There is no column 'amout'. Did you mean 'amount'"),
        ("1 + flor(x)", "character 5: There is no function 'flor'. Did you mean 'floor'"),
        ('s = "web"', "character 5: .* Text goes in single quotes"),
        ("x + s", r"character 5: This is text, .* CAST\(... AS DOUBLE\)"),
        ("x +\n y *", "character 8: Something is missing"),
        ("abs(x", "brackets don't match"),
        ("s = '4111", "character 5: A quote"),
        ("s = 4111111111111111111", "character 5: .* single quotes"),
        ("x y", "character 3: An operator is missing"),
        ("left(s)", "left takes: text, a number"),
        ("t - d", r"epoch\(...\)"),
        ("t + 1", "INTERVAL"),
        ("t > '4111'", "character 5: This can't be read as a date"),
        ("date_diff('days', t, d)", "The unit must be"),
        ("strptime(s, '%Q')", "The format must be"),
        ("read_text('notes.txt')", "There is no function"),
        ("(SELECT 1)", "not allowed"),
        ("x IN (SELECT 1)", "not allowed"),
        ("current_date", "not allowed"),
        ("x; y", "character 2: Write one expression"),
        ("", "Write one expression"),
        ("(" * 500 + "x" + ")" * 500, "at character"),
        (" + ".join("x" * 500), "nested too deeply"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_expression_is_refused_with_its_place_and_a_suggestion(text, message):
    with pytest.raises(InputError, match=message) as refusal:
        parse(text, TYPES | {"amount": "number"})
    assert "4111" not in str(refusal.value)
