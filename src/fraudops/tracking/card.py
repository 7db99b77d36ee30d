"""A version's model card: what it learnt from, how it was made, how it did, and its limits."""

from itertools import groupby
from typing import Any

from fraudops.config.layout import Layout
from fraudops.config.settings import Settings
from fraudops.evaluation.results import Segments, Summary, formatted
from fraudops.features.spec import FeatureSpec
from fraudops.registry.versions import Version, model_folder
from fraudops.tracking import markdown

FILE = "MODEL_CARD.md"
_LONGEST_DESCRIPTION = 4000  # MLflow holds 5,000 characters, and the version's status needs some
_FIGURES = {
    "ap": ("Average precision (AP)", ".3f"),
    "money_saved": ("Money saved", ",.0f"),
    "reviews": ("Reviews", ",.0f"),
    "declines": ("Declines", ",.0f"),
    "alert_rate": ("Alert rate", ".2%"),
    "precision": ("Precision at the threshold", ".3f"),
    "recall": ("Recall at the threshold", ".3f"),
}


def description(layout: Layout, version: Version) -> str:
    """As many of the card's sections as fit on a version's page."""
    path = model_folder(layout, version.digest) / FILE
    if not path.exists():  # the first release wrote none
        return _headline(version)
    card = path.read_text("utf-8")
    if len(card) <= _LONGEST_DESCRIPTION:
        return card
    fitting = card[:_LONGEST_DESCRIPTION].rpartition("\n### ")[0] or _headline(version)
    return f"{fitting}\n\n### More\n\nThe rest is in `{FILE}`, among the model's files."


def text(version: Version, summary: Summary, spec: FeatureSpec, settings: Settings) -> str:
    """The whole card, in Markdown."""
    sections = {
        "Data": _data(version, summary),
        "Results in its test": _results(summary),
        "Limits": _limits(summary, spec),
        "Settings": _settings(summary, settings),
        "Results by segment": _segments(summary["segment"]),
        "Features": _features(spec),
    }
    parts = (f"### {title}\n\n{body}" for title, body in sections.items() if body)
    return "\n\n".join([_headline(version), *parts]) + "\n"


def _headline(version: Version) -> str:
    return (
        f"**Version {version.version}: {markdown.text(version.pipeline)}.** Validation AP "
        f"{version.validation_ap:.3f}, test AP {version.test_ap:.3f}, data "
        f"`{version.data_hash[:8]}`."
    )


def _data(version: Version, summary: Summary) -> str:
    data = summary["data"]
    period = f", from {data['since']} to {data['through']}" if data["through"] else ""
    lines = [
        f"{data['rows']:,} labelled payments with {data['frauds']:,} frauds{period}. "
        f"DVC's hash of the snapshot is `{version.data_hash}`.\n"
    ]
    for name, why in summary["left_out"].items():
        lines.append(f"- Left out {markdown.text(name)}: {markdown.text(why)}.")
    return "\n".join(lines)


def _results(summary: Summary) -> str:
    data, best = summary["data"], summary["leaderboard"][0]
    rows = []
    for name, (title, form) in _FIGURES.items():
        value, low, high = formatted(best["test"][name], form)
        rows.append([title, value, f"{low} to {high}"])
    period = f", {data['test_period']}" if data["test_period"] else ""
    return (
        f"On {data['test_rows']:,} rows with {data['test_frauds']:,} frauds{period}, split "
        f"{data['split']}. Money and alerts are totals, and follow the costs. The threshold, "
        f"{best['threshold']:.3f}, gave the best validation F1, and decides nothing.\n\n"
        + markdown.table(["", "value", "95% interval"], rows)
    )


def _limits(summary: Summary, spec: FeatureSpec) -> str:
    limits = [
        "The test's figures are those of a fit that hadn't seen the test rows. This detector was "
        "then refitted with them, so only the gate and the monitor measure it as it is.",
        "It knows only the fraud that was labelled in its data, and decays as fraud changes.",
        "Money depends on the costs below, and takes a review to be always right.",
        "Its errors were not compared between groups of people, beyond the segments here.",
    ]
    if summary["data"]["test_frauds"] < 100:
        limits.append("Its test has under 100 frauds: go by the intervals.")
    if spec.has_history:
        limits.append("It needs the ledger for histories. Elsewhere, set `FRAUDOPS_WORKSPACE`.")
    return "\n".join(f"- {limit}" for limit in limits)


def _settings(summary: Summary, settings: Settings) -> str:
    def listed(values: dict[str, Any]) -> str:
        shown = {k: f"{v:.4g}" if isinstance(v, float) else v for k, v in values.items()}
        return ", ".join(f"{name} = {value}" for name, value in shown.items())

    entries = {entry["pipeline"]: entry for entry in summary["leaderboard"]}
    rows = {"seed": str(settings.seed)}
    for name, share in summary["leaderboard"][0]["members"].items():
        rows[f"{name} ({share:.0%})"] = listed(entries[name]["params"])
    sections = settings.model_dump(mode="json", include={"features", "split", "search", "policy"})
    rows |= {name: listed(values) for name, values in sections.items()}
    rows["libraries"] = ", ".join(map(" ".join, summary["libraries"].items()))
    return "\n".join(f"- **{markdown.text(k)}:** {markdown.text(v)}" for k, v in rows.items())


def _segments(segment: Segments | None) -> str:
    def share(part: float, whole: float) -> str:
        return f"{part / whole:.2%}" if whole else "-"

    if not segment:
        return ""
    rows = (
        [
            name,
            f"{row['legit']:,.0f}",
            share(row["bothered"], row["legit"]),
            f"{row['fraud']:,.0f}",
            share(row["missed"], row["fraud"]),
        ]
        for name, row in segment["rows"].items()
    )
    titles = [segment["column"], "legitimate", "alerted in error", "frauds", "missed"]
    return markdown.table(titles, rows)


def _features(spec: FeatureSpec) -> str:
    names = sorted(feature.name for feature in spec.features())
    own = [name for name in names if "." not in name]
    lines = [f"- **Of the payment:** {markdown.text(', '.join(own))}"] if own else []
    derived = (name.partition(".") for name in names if "." in name)
    for column, group in groupby(derived, lambda parts: parts[0]):
        listed = ", ".join(parts[2] for parts in group)
        lines.append(f"- **From {markdown.text(column)}:** {markdown.text(listed)}")
    return "\n".join(lines)
