"""Making a workspace from a table."""

import math
import re
import shutil
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from ruamel.yaml import YAML

from fraudops.config import git
from fraudops.config.layout import Layout, read_json, replacing, write_json
from fraudops.config.settings import FileOptions, Policy, Query
from fraudops.decisions import rules
from fraudops.errors import InputError
from fraudops.ledger import expectations, segments, unmatched
from fraudops.ledger.batch import Batch, Header
from fraudops.ledger.index import Ids
from fraudops.ledger.records import Records
from fraudops.ledger.store import Ledger
from fraudops.reading import databases, roles, schema
from fraudops.reading.cards import Cards
from fraudops.reading.cells import refuse
from fraudops.reading.files import Source, read_table, source_of
from fraudops.reading.inference import card_columns, rest, summary
from fraudops.reading.inference.draft import Draft
from fraudops.reading.pieces import Pieces
from fraudops.registry.versions import Registry

# What a workspace overwrites or clears, so a folder that isn't one must not have it.
_OWNED = ("dvc.yaml", "params.yaml", "expectations.yaml", "data", "mlruns")
_FILES = ("dvc.yaml", "params.yaml", ".dvc/config", ".dvcignore", ".gitignore")
_FOLDERS = ("flows/*.py", "pipelines/*.yaml")
_USUAL_AMOUNTS, _USUAL_AMOUNT = (10, 200), 50  # the medians that the default costs are made for
_COSTS = ("review_cost", "false_decline_cost", "fraud_cost", "default_amount")


class Created(NamedTuple):
    """What the user should check."""

    columns: list[summary.Column]
    gaps: list[summary.Gap]
    notes: list[str]
    unmatched: int  # labels that were kept aside


def create(layout: Layout, data: Source, options: dict[str, Any]) -> Created:
    """Create a workspace from a table. It appears only once the whole table has been read.

    `options` are the arguments of `fraudops.init`.
    """
    _require_room(layout)
    given = {name: value for name, value in options.items() if value is not None}
    source = source_of(data, given.pop("query", None))
    form = FileOptions().overruled(**{name: given.get(name) for name in FileOptions._fields})
    pieces = Pieces.read(source, form)
    draft, cards, queries = _infer(layout, source, pieces, form, given)
    if draft.shuffled and not pieces.is_whole:  # no piece can be shuffled among the others
        pieces = Pieces.of_table(pieces.whole())
        draft, cards, queries = _infer(layout, source, pieces, form, given)
    changes = {
        "data": draft.roles.model_dump(mode="json"),
        "features": {"label_history": draft.label_history},
        "policy": _costs(draft),
    }
    with _making(layout.root), layout.writing(), layout.scratch() as scratch:
        _fill_ledger(Layout(scratch), pieces, draft, cards)
        copy_template(layout.root)
        git.start(layout.root)
        link_command(layout)
        _write_settings(layout.root / "params.yaml", changes, queries)
        if not layout.rules.exists():
            small = float(layout.settings().policy.review_cost)
            layout.rules.write_text(rules.example(draft.roles, small), "utf-8")
        # An expectation of any other derived column would outlive an edit of its definition.
        ruled = [*draft.kinds, *filter(None, (draft.roles.time, draft.roles.amount))]
        kinds = {name: draft.derivation.kinds[name] for name in ruled}
        expectations.derive(draft.table, kinds, draft.roles, layout.expectations)
        cards.save_key(layout)
        _move_ledger(Layout(scratch), layout)
        if len(draft.unmatched):
            unmatched.save(layout, unmatched.dated(draft.unmatched, draft.roles))
            draft.notes.append(
                f"{len(draft.unmatched):,} labels are for payments that the table lacks. They are "
                f"kept aside in {unmatched.path(layout).relative_to(layout.root)}."
            )
    return Created(summary.columns(draft), summary.gaps(draft), draft.notes, len(draft.unmatched))


def _infer(
    layout: Layout, source: Source, pieces: Pieces, form: FileOptions, options: dict[str, Any]
) -> tuple[Draft, Cards, list[Query]]:
    """The table's roles and types, its card numbers, and the query that goes on reading it."""
    raw, given = pieces.sample, dict(options)
    # The other files come from the same system, but may be laid out in their own way.
    others = form._replace(sheet=None, columns=tuple(raw.columns))
    labels = read_table(given.pop("labels"), others) if "labels" in given else None
    joins = {
        name: read_table(table, others) for name, table in _named(given.pop("join", {})).items()
    }
    queries = []
    if isinstance(source, Query):
        queries = [databases.scheduled(source, raw.columns)]
        raw = raw.drop(columns=queries[0].changed or [])
    no_cards = [*given.get("numbers", ()), *given.get("categories", ())]
    cards = card_columns.find(layout, raw, given.get("derive", {}), no_cards)
    raw = card_columns.hidden(cards, raw)
    if labels is not None:
        labels = card_columns.hidden_beside(cards, labels, raw, own_cards=False)
    joins = {
        name: card_columns.hidden_beside(cards, table, raw, own_cards=True)
        for name, table in joins.items()
    }
    draft = roles.infer(raw, given, labels, joins, is_sample=not pieces.is_whole)
    return draft, card_columns.settle(cards, draft), queries


@contextmanager
def _making(root: Path) -> Iterator[None]:
    """A refusal leaves no new folder behind."""
    existed = root.exists()
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Can't make the folder {root}: {error.strerror}") from None
    try:
        yield
    except InputError:
        if not existed:
            shutil.rmtree(root, ignore_errors=True)
        raise


def _fill_ledger(scratch: Layout, pieces: Pieces, draft: Draft, cards: Cards) -> None:
    """Make the ledger in a scratch workspace, as a late piece of the table may be refused."""
    own = draft.roles
    header = Header.of(draft.table, draft.kinds, own, cards.noted)

    def batch(table: pd.DataFrame, first: int) -> Batch:
        records = Records.of(table, own, header.only_frauds_dated, first)
        return Batch.of(records, None if first else draft.side_tables)

    def typed(raw: pd.DataFrame) -> pd.DataFrame:
        return cards.hidden(rest.typed(draft, cards.hidden_before_typing(raw)))

    cards.save_key(scratch)
    if pieces.is_whole:
        Ledger.start(scratch.ledger, header, batch(draft.table, 0))
        return
    ledger, listed = None, len(draft.unmatched)
    for table in (table for _, table in pieces.map(typed) if len(table)):
        schema.check_roles(table, own)
        if listed:
            draft.unmatched = draft.unmatched[~draft.unmatched["id"].isin(table[own.id])]
        if ledger is None:
            ledger = Ledger.start(scratch.ledger, header, batch(table, 0))
            continue
        if own.id:
            repeated = Ids(ledger, own).find(table[own.id]) >= 0
            refuse(table[own.id], repeated, "repeats an earlier id")
        ledger.append(batch(table, ledger.rows))
    if listed and len(draft.unmatched) == listed:
        raise InputError(f"No id in the file of labels is the {own.id} of a payment.")


def _move_ledger(scratch: Layout, layout: Layout) -> None:
    """Move the ledger and its index into place. It exists once the header is written, last."""
    shutil.rmtree(layout.ledger, ignore_errors=True)
    layout.ledger.mkdir(parents=True)
    for segment in sorted(scratch.ledger.glob(Layout.BATCHES)):
        shutil.move(segment, layout.ledger)
    segments.flush(layout.ledger)
    if (scratch.local / "index").exists():
        shutil.copytree(scratch.local / "index", layout.local / "index", dirs_exist_ok=True)
    write_json(layout.ledger / "ledger.json", read_json(scratch.ledger / "ledger.json"))


def _named(tables: Sequence[str | Path] | Mapping[str, Source]) -> Mapping[str, Source]:
    """A side table is called after its file."""
    if isinstance(tables, Mapping):
        return tables
    named = {re.sub(r"[^\w-]", "_", Path(path).name.partition(".")[0]): path for path in tables}
    if len(named) < len(tables):
        raise InputError("Two side tables' files have the same name. Rename one.")
    return named


def _costs(draft: Draft) -> dict[str, float]:
    """The default costs, in proportion to the amounts. A review for 5 yen would be as if free."""
    amount = draft.roles.amount
    paid = draft.table[amount].abs() if amount else pd.Series()
    typical = paid[paid > 0].median()
    if pd.isna(typical) or _USUAL_AMOUNTS[0] <= typical <= _USUAL_AMOUNTS[1]:
        return {}
    scale = typical / _USUAL_AMOUNT
    decade = 10.0 ** math.floor(math.log10(scale))
    scale = min((step * decade for step in (1, 2, 5, 10)), key=lambda s: abs(math.log(s / scale)))
    costs = {name: float(f"{getattr(Policy(), name) * scale:.3g}") for name in _COSTS}
    draft.notes.append(
        f"A typical {amount} is {typical:,.6g}, so a review is taken to cost "
        f"{costs['review_cost']:,.12g} and a false decline {costs['false_decline_cost']:,.12g}. "
        "Put your own costs under `policy` in params.yaml."
    )
    return costs


def _require_room(layout: Layout) -> None:
    root = layout.root
    if (layout.ledger / "ledger.json").exists():
        raise InputError(f"{root} is a workspace already, and has data. Choose another folder.")
    if (layout.data / "shared").exists():
        raise InputError(f"{root} has a ledger in data/shared. `fraudops run` takes it from there.")
    if Registry.path(layout).exists() or layout.decision_log.exists():
        raise InputError(
            f"{root} has the detectors or decisions of other data. Choose another folder."
        )
    graph = root / "dvc.yaml"
    if not (graph.is_file() and b"fraudops stage" in graph.read_bytes()):
        for name in _OWNED:
            if (root / name).exists():
                raise InputError(f"{root} has another project's {name}. Choose another folder.")


def copy_template(root: Path) -> None:
    """Copy the workspace files that `root` lacks, from the wheel or from a checkout."""
    package = Path(__file__).parents[1]
    template = package / "template" if (package / "template").is_dir() else package.parents[1]
    patterns = [*(f"{name}.in" for name in _FILES), *_FILES, *_FOLDERS]
    for source in (path for pattern in patterns for path in template.glob(pattern)):
        target = root / str(source.relative_to(template)).removesuffix(".in")
        if not target.exists():
            target.parent.mkdir(exist_ok=True)
            with replacing(target) as draft:
                shutil.copyfile(source, draft)


def link_command(layout: Layout) -> None:
    """Let dvc.yaml find this installation even when its environment isn't activated."""
    link = layout.local / "bin" / "fraudops"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path(sysconfig.get_path("scripts"), "fraudops"))


def quote_now(layout: Layout) -> None:
    """Put `data.now` in quotes if YAML would take it for a date, which DVC refuses to load."""
    path = layout.root / "params.yaml"
    written = path.read_bytes()
    quoted = re.sub(
        rb"(\bnow: +)(\d{4}-\d\d?-\d\d?[\w:.+ -]*?)(?= *(?:[#,}\r\n]|$))", rb'\1"\2"', written
    )
    if quoted != written:
        with replacing(path) as draft:
            draft.write_bytes(quoted)


def _write_settings(path: Path, changes: dict[str, Any], queries: list[Query]) -> None:
    editor = YAML()  # keeps the comments
    editor.width = 100_000
    editor.preserve_quotes = True  # a schedule that is edited to begin with * needs them
    editor.representer.add_representer(
        type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    editor.version = (1, 1)  # as it is read: a column named `no` or `on` needs its quotes
    settings = editor.load(path)
    for section, values in changes.items():
        for key, value in values.items():
            _put(settings[section], key, value)
    _put(settings, "databases", [query.model_dump() for query in queries])
    with replacing(path) as draft:
        editor.dump(settings, draft, transform=lambda text: text.removeprefix("%YAML 1.1\n---\n"))


def _put(section: Any, key: str, value: Any) -> None:
    """A list or a mapping is changed in place, which keeps its style and its comment."""
    if key in section and isinstance(value, list):
        section[key][:] = value
    elif key in section and isinstance(value, dict):
        section[key].clear()
        section[key].update(value)
    else:
        section[key] = value
