"""A reproduction's result, for a person to read."""

import textwrap

from fraudops.cli.terminal import Result, print_table

_COLUMNS = {"paper_protocol": "ours, the paper's protocol", "leak_free": "ours, leak-free"}
_FORMS = {"search_seconds": "{:,.0f}", "features": "{:.0f}"}


def show(result: Result) -> None:
    paper, data, seeds = result["paper"], result["data"], result["seeds"]
    print(f"{paper['title']}\nIts data: {paper['data']}")
    print(f"Ours:     {data['rows']:,} rows, {data['frauds']:,} frauds")
    for name, table in result["tables"].items():
        print(f"\n{name}: {table['title']}")
        rows = table["rows"].items()
        lines = [line for label, row in rows for line in _lines(label, row, table["metrics"])]
        print_table(["", "", "published", *_COLUMNS.values()], lines)
        for label, row in rows:
            for reason in {row[key]["reason"] for key in _COLUMNS if "reason" in row[key]}:
                print(f"{label} failed: {reason}")
    print(
        f"Means over seeds ({seeds['paper_protocol']} under the paper's protocol, "
        f"{seeds['leak_free']} leak-free), ± their standard deviation.\n"
        "Brackets are 95% intervals over the test rows. Leak-free tests keep the table's fraud "
        "rate."
    )
    if result["trials"]:
        print(f"Every search ran {result['trials']} trials, whatever its row is called.")
    if result["other_tables"]:
        print(f"Not run: --tables {','.join(result['other_tables'])}")
    print("\nWhere the paper is vague:")
    for choice in paper["choices"]:
        print(textwrap.fill(choice, 100, initial_indent="- ", subsequent_indent="  "))
    print()
    for name, path in result["files"].items():
        print(f"{name.title() + ':':8}{path}")


def _lines(label: str, row: Result, metrics: list[str]) -> list[list[str]]:
    """One method's lines of a table: its test's size, then each metric."""
    ours = [row[key] for key in _COLUMNS]
    sizes = [
        f"{side['test_rows']:,} / {side['test_frauds']:,}" if "metrics" in side else "failed"
        for side in ours
    ]
    lines = [[label, "test rows / frauds", "", *sizes]]
    for name in metrics:
        published = f"{row['published'][name]:g}" if name in row["published"] else ""
        cells = [_spread(side.get("metrics", {}).get(name), name) for side in ours]
        if published or any(cells):
            lines.append(["", name, published, *cells])
    return lines


def _spread(estimate: Result | None, name: str) -> str:
    """A mean, with its standard deviation and its interval where it has them."""
    if not estimate:
        return ""
    form = _FORMS.get(name, "{:.3f}").format
    text = form(estimate["value"])
    if estimate["sd"] is not None:
        text += f" ± {form(estimate['sd'])}"
    if "low" in estimate:
        text += f" [{form(estimate['low'])}, {form(estimate['high'])}]"
    return text
