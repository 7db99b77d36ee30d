"""Experiments and their comparison, for a person to read."""

from fraudops.cli.terminal import Result, print_table
from fraudops.evaluation.results import Comparison


def show_list(experiments: list[Result]) -> None:
    if not experiments:
        print("There are no experiments. Make one with `fraudops run --experiment NAME`.")
        return
    print_table(
        ["experiment", "ended", "pipeline", "validation AP", "test AP", "data", "version"],
        (
            [
                entry["name"],
                entry["ended"],
                entry["pipeline"],
                f"{entry['validation_ap']:.3f}",
                f"{entry['test_ap']:.3f}",
                entry["data_hash"][:8],
                str(entry["version"] or ""),
            ]
            for entry in experiments
        ),
    )


def show_comparison(result: Comparison) -> None:
    first, second = result["first"], result["second"]
    if result["settings"]:
        rows = ([name, *map(str, values)] for name, values in result["settings"].items())
        print_table(["setting", first, second], rows)
    print_table(["", first, second, "difference", "95% interval"], result["table"])
    print(result["summary"])
