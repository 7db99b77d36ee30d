"""Where Optuna keeps a study: in a file of the study's folder, or in the team's database."""

import hashlib
import secrets
from functools import cache
from pathlib import Path

import optuna
from optuna.storages import BaseStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from fraudops.config.layout import read_json, write_json
from fraudops.config.team import Team, with_driver


def locate(folder: Path, team: Team | None) -> tuple[str, BaseStorage]:
    """The study's name, and the storage that holds it or is to."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (team and team.optuna_database):
        return "search", _journal(folder / "journal.log")
    # A study is of no use without the margins in its folder, so it belongs to that folder alone:
    # the same search in a colleague's workspace, or in a copy of this one, is another study.
    storage, note = database(team.optuna_database), folder / "study.json"
    place = hashlib.sha256(bytes(folder)).hexdigest()[:8]
    prefix = f"{team.name}/{folder.parent.name}/{place}-"
    name = read_json(note) if note.exists() else ""
    if not (name.startswith(prefix) and _resumable(name, storage, folder)):
        name = prefix + secrets.token_hex(4)
        write_json(note, name)
    return name, storage


@cache
def database(url: str) -> RDBStorage:
    # A connection may be dropped while it idles through a long trial.
    return RDBStorage(with_driver(url), {"pool_pre_ping": True})


def _resumable(name: str, storage: BaseStorage, folder: Path) -> bool:
    try:
        study = optuna.load_study(study_name=name, storage=storage)
    except KeyError:
        return False
    complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    best = max(complete, key=lambda trial: trial.values[0], default=None)
    return not best or (folder / f"{best.number}.npy").exists()


def _journal(path: Path) -> JournalStorage:
    path.with_suffix(".log.lock").unlink(missing_ok=True)  # a workspace has only one writer
    with path.open("a+b") as journal:  # a full disk leaves half a line
        journal.seek(0)
        journal.truncate(journal.read().rfind(b"\n") + 1)
    return JournalStorage(JournalFileBackend(str(path)))
