"""Kills at seeded random moments, and a full disk. FRAUDOPS_KILLS sets how many kills.

Compaction and erasure are cut short in test_upkeep.py, and the migration in test_cards.py.
"""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache

import pandas as pd
import pytest
from support import BIN, call, edit, make

import fraudops
from fraudops.cli.main import main
from fraudops.ledger.store import Ledger

JOBS = ("run", "ingest", "promote", "first run", "flow")
FILLING = ("run", "ingest", "first run", "flow")  # the jobs that write enough to fill a disk
KILLS = int(os.environ.get("FRAUDOPS_KILLS", len(JOBS)))


class Course:
    """A job, the workspace before it, and what it gives when nothing goes wrong."""

    def __init__(self, job, before, rows):
        self.job, self.before, self.rows = job, before.layout.root, rows
        self.whole = self.copy(self.before.with_name("whole"))
        self.ledgers, self.scores = [ledger(self.whole)], [self.scored(self.whole)]
        began = time.monotonic()
        call(*self.command(self.whole))
        self.seconds = time.monotonic() - began
        self.ledgers.append(ledger(self.whole))
        self.scores.append(self.scored(self.whole))

    def copy(self, folder):
        return fraudops.Workspace(shutil.copytree(self.before, folder, symlinks=True))

    def command(self, workspace):
        root = workspace.layout.root
        if self.job == "flow":
            return "python", root / "flows/monitor.py"
        verbs = {"ingest": ["ingest", root / "new.parquet"], "promote": ["promote", "--force"]}
        return "fraudops", "-C", root, *verbs.get(self.job, ["run"])

    def scored(self, workspace):
        return workspace.score(self.rows) if workspace.status()["champion"] else pd.DataFrame()

    def recover(self, workspace):
        """Nothing is half done, and doing it again gives what it would have."""
        assert any(ledger(workspace).equals(whole) for whole in self.ledgers)
        expected = self.scores
        if self.job == "flow":  # it may have ingested and not yet promoted
            expected = [*expected, self.whole.score(self.rows, model=1)]
        assert any(self.scored(workspace).equals(scores) for scores in expected)
        done = {path: finished(path) for path in workspace.layout.data.glob("studies/*/*/*.log")}
        promoted = self.job == "promote" and not workspace.status()["challenger"]
        program, *arguments = self.command(workspace)
        if program == "fraudops":  # in this process, which has the libraries loaded
            again = ["-C", workspace.layout.root, "run"] if promoted else arguments
            assert main(list(map(str, again))) == 0
        else:
            call(program, *arguments)
        assert ledger(workspace).equals(self.ledgers[1])
        assert self.scored(workspace).equals(self.scores[1])
        for path, trials in done.items():
            if (self.whole.layout.root / path.relative_to(workspace.layout.root)).exists():
                assert finished(path)[: len(trials)] == trials
                assert len(finished(path)) == 4


def ledger(workspace):
    records = Ledger(workspace.layout.ledger).read(workspace.layout.settings().data)
    return pd.concat([records.table, pd.DataFrame(vars(records.labels))])


def finished(journal):
    """Optuna's records of ended trials, which hold the time that each ended."""
    return [line for line in journal.read_text().split("\n")[:-1] if "datetime_complete" in line]


@pytest.fixture(scope="module")
def course(tmp_path_factory, past, decayed):
    def copy(workspace, job):
        folder = tmp_path_factory.mktemp(job.replace(" ", "_")) / "before"
        return fraudops.Workspace(shutil.copytree(workspace.layout.root, folder, symlinks=True))

    fresh = make(tmp_path_factory.mktemp("fresh"), past[-7000:], trials=4)
    edit(fresh.layout.root / "pipelines/gbdt.yaml", space={"trees": 20})
    decayed.to_parquet(fresh.layout.root / "new.parquet")
    (trained := copy(fresh, "trained")).run()

    @cache
    def course(job):
        before = copy(fresh if job == "first run" else trained, job)
        if job == "run":
            before.ingest(decayed)
        elif job == "promote":
            edit(before.layout.root / "params.yaml", seed=1, retrain={"promotion": "manual"})
            before.run()
        elif job == "flow":
            (before.layout.data / "inbox").mkdir()
            shutil.copy2(before.layout.root / "new.parquet", before.layout.data / "inbox")
        return Course(job, before, decayed[-200:].assign(transaction_id=range(-200, 0)))

    return course


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_loses_nothing_and_the_next_try_completes(course, seed, tmp_path):
    job = course(JOBS[seed % len(JOBS)])
    program, *arguments = job.command(job.copy(tmp_path / "w"))
    moment = job.seconds * random.Random(seed).uniform(0.25, 1)
    for delay in (moment * 0.7**turn for turn in range(6)):  # this time the job may end sooner
        with subprocess.Popen([BIN / program, *arguments], start_new_session=True) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(delay)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if process.returncode == -signal.SIGKILL:
            break
        shutil.rmtree(tmp_path / "w")
        job.copy(tmp_path / "w")
    assert process.returncode == -signal.SIGKILL
    job.recover(fraudops.Workspace(tmp_path / "w"))


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("seed", range(max(len(FILLING), KILLS // 5)))
def test_a_full_disk_is_named_and_loses_nothing(course, small_disk, seed):
    job = course(FILLING[seed % len(FILLING)])
    workspace = job.copy(small_disk / "w")
    needed = size(job.whole.layout.root) - size(job.before)
    spare = int(max(needed, 0) * random.Random(seed).uniform(0.1, 0.95))
    with (small_disk / "filler").open("wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(small_disk).free - spare)
    failed = call(*job.command(workspace), code=1)
    if job.job == "flow":  # Prefect reports the error
        assert re.search("disk is full|No space left", failed.stderr)
    else:
        assert failed.stderr.splitlines()[-1].startswith("fraudops: The disk is full")
    (small_disk / "filler").unlink()
    job.recover(workspace)


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_a_half_written_lock_file_or_study_does_not_stop_the_next_run(course, tmp_path):
    job = course("run")
    root = shutil.copytree(job.whole.layout.root, tmp_path / "w", symlinks=True)
    shutil.copy(root / "dvc.lock", root / ".fraudops/dvc.lock.before")
    os.truncate(root / "dvc.lock", 90)
    (root / ".dvc/tmp/rwlock").write_text("")
    (study,) = root.glob("data/studies/gbdt/*/journal.log")
    os.truncate(study, study.stat().st_size - 30)
    shutil.rmtree(root / "data/train")
    job.recover(fraudops.Workspace(root))
