"""Running dvc.yaml's stages inside this process, and recording them as `dvc repro` would."""

import logging
import time
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager, suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from fraudops.config import writer
from fraudops.config.layout import replacing
from fraudops.lifecycle import outputs, repository
from fraudops.lifecycle.creation import link_command, quote_now
from fraudops.registry import sharing
from fraudops.stages import PER_PIPELINE, Run, plan

log = logging.getLogger(__name__)
_SPARE_LOCK = "dvc.lock.before"
_EMPTY_LOCK = b"schema: '2.0'\nstages: {}\n"


@dataclass(frozen=True)
class Stage:
    name: str
    after: tuple[str, ...]  # the stages just before it, which come after any others that it reads


class Graph:
    """The stages of one run.

    Attributes:
        stages: In an order that they can run in.
    """

    def __init__(self, run: Run, repo: Any) -> None:
        self._run = run
        graph = repo.index.graph  # its edges point from a stage to those that it reads
        names = {stage: getattr(stage, "name", None) or stage.path_in_repo for stage in graph}
        self._tracked = {name: stage for stage, name in names.items()}
        needs = {names[s]: [names[earlier] for earlier in graph.successors(s)] for s in graph}
        needs = _for_pipelines(needs, run.settings.pipelines[0], list(run.recipes))
        self.stages = []
        ancestors: dict[str, set[str]] = {}
        for name in _ordered(needs):
            # Prefect draws an arrow for each, and those that others imply only make a tangle.
            implied = set().union(*(ancestors[earlier] for earlier in needs[name]))
            ancestors[name] = implied.union(needs[name])
            direct = (earlier for earlier in needs[name] if earlier not in implied)
            self.stages.append(Stage(name, tuple(direct)))

    def run(self, name: str) -> bool:
        """Run a stage unless it is up to date, and say whether it ran."""
        stage, started = self._tracked.get(name), time.monotonic()
        with repository.dvc_errors():
            if stage is None:
                self._run.stage(*name.split("@"))
            elif name == sharing.POINTER and not sharing.exists(self._run.layout):
                return False  # the copy was deleted, and only `share` needs it
            elif stage.frozen or not stage.changed():
                log.info("%s: up to date", name)
                return False
            else:
                self._reproduce(stage)
        if name == "register":
            outputs.free(self._run.layout)
        log.info("%s: %.1f s", name, time.monotonic() - started)
        return True

    def _reproduce(self, stage: Any) -> None:
        _, ours, arguments = str(stage.cmd).partition("fraudops stage ")
        if ours:
            self._run.stage(*arguments.split())
            self._run.require_unedited()  # DVC is about to record the files as they are now
            stage.save(run_cache=False)
            stage.commit()
        else:  # a stage that the user added
            with chdir(self._run.layout.root):
                stage.run()
        # DVC rewrites its lock file in place, where a kill or a full disk would leave half of it.
        lock, spare = self._run.layout.root / "dvc.lock", self._run.layout.local / _SPARE_LOCK
        with replacing(spare) as draft:
            draft.write_bytes(lock.read_bytes() if lock.exists() else _EMPTY_LOCK)
        stage.dump(update_pipeline=False)
        spare.unlink()


def _for_pipelines(
    needs: dict[str, list[str]], first_listed: str, chosen: list[str]
) -> dict[str, list[str]]:
    """The graph, with stages for the `chosen` pipelines in place of those in params.yaml.

    --pipelines may name one that params.yaml doesn't list. DVC knows nothing of its stages, so
    every chosen pipeline takes its dependencies from the first listed one.
    """

    def in_this_run(name: str) -> list[str]:
        group, _, pipeline = name.partition("@")
        if group not in PER_PIPELINE:
            return [name]
        return [f"{group}@{own}" for own in chosen] if pipeline == first_listed else []

    result = {}
    for listed, earlier in needs.items():
        related = [other for before in earlier for other in in_this_run(before)]
        for name in in_this_run(listed):
            own = _pipeline(name)
            result[name] = [other for other in related if not own or _pipeline(other) in ("", own)]
    return result


def _pipeline(stage: str) -> str:
    return stage.partition("@")[2]


def _ordered(needs: dict[str, list[str]]) -> list[str]:
    """Each stage after those that it needs, and each pipeline finished before the next begins."""
    sorter = TopologicalSorter(needs)
    sorter.prepare()
    listed = list(needs)
    order: list[str] = []
    stack: list[str] = []  # what became ready last goes first
    while sorter.is_active():
        stack += sorted(sorter.get_ready(), key=listed.index, reverse=True)
        order.append(stack.pop())
        sorter.done(order[-1])
    return order


@contextmanager
def opened(run: Run, wait: bool) -> Iterator[Graph]:
    """Give the run's graph, with this process as the workspace's only writer.

    If another process is writing, `wait` for it or raise.
    """
    with run.layout.writing(wait), closing(run.engine):
        plan.find_ledger(run)
        plan.check(run)
        link_command(run.layout)
        quote_now(run.layout)
        with suppress(FileNotFoundError):
            (run.layout.local / _SPARE_LOCK).replace(run.layout.root / "dvc.lock")
        with repository.locked(run.layout) as repo:
            with repository.dvc_errors():
                graph = Graph(run, repo)
            yield graph


def run_alone(run: Run, name: str, *pipeline: str) -> None:
    """Run one stage for DVC, which has begun its graph and so waits for any other writer."""
    repository.upgrade_settings(run.layout)
    with (
        run.layout.writing(wait=True),
        writer.reserving(run.layout.local, last=name == "register"),
        closing(run.engine),
    ):
        run.stage(name, *pipeline)
        if name == "register":
            outputs.free(run.layout)
