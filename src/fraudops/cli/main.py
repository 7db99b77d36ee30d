"""Results go to stdout and progress to stderr. Exit 0 on success, 2 for bad input, 1 otherwise."""

import atexit
import errno
import gc
import json
import logging
import shlex
import shutil
import signal
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from fraudops import api
from fraudops.cli import desk, init, rules
from fraudops.cli.arguments import parser
from fraudops.errors import FraudopsError, InputError

log = logging.getLogger("fraudops")


def main(argv: list[str] | None = None) -> int:
    """Run the command in `argv`, or on the command line, and give its exit code."""
    # Loading the libraries makes millions of objects that stay. Searching them for cycles, then and
    # again at the exit, would take a third of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        options = vars(parser().parse_args(argv))
        command, as_json = options.pop("command"), options.pop("json", False)
        verb = _COMMANDS.get(command) or getattr(api.Workspace, command)
        workspace = api.Workspace(options.pop("workspace"))
        with _reporting_a_full_disk(workspace.layout.root):
            result = verb(workspace, **options)
    except (FraudopsError, OSError) as error:
        print(f"fraudops: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("fraudops: interrupted", file=sys.stderr)
        return 1
    if as_json:
        print(json.dumps(result, indent=1))
    elif result is not None:
        from fraudops.cli import display

        getattr(display, "lists" if command == "list" else command)(result)
    return 0


@contextmanager
def _reporting_a_full_disk(root: Path) -> Iterator[None]:
    """Say so when an error comes from a full disk, as few libraries do."""
    try:
        yield
    except Exception as error:
        no_space = isinstance(error, OSError) and error.errno == errno.ENOSPC
        is_full = no_space or (root.is_dir() and shutil.disk_usage(root).free < 100_000)
        is_refusal = isinstance(error, InputError) and error.__cause__ is None
        if is_full and not is_refusal:
            raise FraudopsError("The disk is full. Free some space, and try again.") from error
        raise


def _score(workspace: api.Workspace, data: str, out: Path, **options: Any) -> None:
    from fraudops.reading.files import write_table

    if out.resolve() == Path(data).expanduser().resolve():
        raise InputError("The scores would replace the file being scored. Choose another -o.")
    counts: Counter[str] = Counter()
    savings: list[float] = []

    def counted() -> Iterator[Any]:
        for scored in workspace.scores(data, **options):
            counts.update(scored["decision"].value_counts().to_dict())
            savings.append(scored["expected_saving"].sum())
            yield scored

    write_table(counted(), out)
    reviews, declines = counts["review"], counts["decline"]
    log.info(f"Scored {counts.total():,} rows: {reviews:,} to review, {declines:,} to decline.")
    log.info(f"That is expected to save {sum(savings):,.0f}, against approving them all.")


def _simulate(_: api.Workspace, out: Path, **options: Any) -> None:
    from fraudops.reading.files import write_table

    table = api.simulate(**options)
    write_table(table, out)
    log.info(f"Wrote {len(table):,} transactions, {table['is_fraud'].sum():,} of them fraud.")


def _restore(workspace: api.Workspace, folder: str) -> None:
    api.restore(folder, workspace.layout.root)
    log.info("Restored the workspace to %s.", workspace.layout.root)


def _erase(
    workspace: api.Workspace, column: str, values: list[str], yes: bool = False, force: bool = False
) -> Any:
    if not yes:
        raise InputError("Erasing can't be undone, so nothing was changed. Add --yes to confirm.")
    return workspace.erase(column, *values, force=force)


def _until_stopped() -> AbstractContextManager[None]:
    """A block that Ctrl-C, SIGTERM or SIGHUP ends quietly, after its clean-up."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    return suppress(KeyboardInterrupt)


def _serve(workspace: api.Workspace, **options: Any) -> None:
    with _until_stopped():
        workspace.serve(**options)


def _desk(workspace: api.Workspace, **options: Any) -> None:
    with _until_stopped():
        workspace.desk(**options)


def _stream(workspace: api.Workspace, **options: Any) -> None:
    with _until_stopped():
        workspace.stream(**options)


def _up(workspace: api.Workspace, **ports: int) -> None:
    log.info("Starting Prefect, MLflow and the desk...")
    with _until_stopped(), workspace.up(**ports) as services:
        print(f"Prefect: {services.prefect}\nMLflow:  {services.runs}")
        print(f"Desk:    {services.desk}\nTrain with:")
        prefect = shlex.quote(str(Path(sysconfig.get_path("scripts"), "prefect")))
        command = f"{prefect} deployment run {services.deployment}"
        print(f"  PREFECT_API_URL={services.prefect}/api {command}")
        print("Ctrl-C stops them.", flush=True)
        services.wait()


# The other commands are the workspace's methods of the same names.
_COMMANDS: dict[str, Any] = {
    "init": init.run,
    "rules": rules.run_rules,
    "list": rules.run_list,
    "restore": _restore,
    "erase": _erase,
    "score": _score,
    "serve": _serve,
    "desk": _desk,
    "alerts": desk.run_alerts,
    "stream": _stream,
    "up": _up,
    "simulate": _simulate,
    "stage": lambda workspace, name, pipeline: workspace.stage(name, *pipeline),
}
