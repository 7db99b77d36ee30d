"""Running dvc.yaml's stages inside this process, and recording them as `dvc repro` would."""

import logging
import time
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from fraudops.config import writer
from fraudops.config.layout import replacing
from fraudops.lifecycle import outputs, repository
from fraudops.lifecycle.creation import link_command, quote_now
from fraudops.registry import sharing
from fraudops.stages import PER_PIPELINE, Run, plan

log = logging.getLogger(__name__)
_SPARE_LOCK, _EMPTY_LOCK = "dvc.lock.before", b"schema: '2.0'\nstages: {}\n"


@dataclass(frozen=True)
class Stage:
    name: str
    after: tuple[str, ...]  # the stages whose outputs it reads


class Graph:
    """The stages in an order that they can run in."""

    def __init__(self, run: Run, repo: Any) -> None:
        self._run, self._repo = run, repo
        graph = repo.index.graph
        names = {stage: getattr(stage, "name", None) or stage.path_in_repo for stage in graph}
        self._tracked = {name: stage for stage, name in names.items()}
        needs = {names[s]: [names[before] for before in graph.successors(s)] for s in graph}
        # --pipelines may leave out some that params.yaml lists, or name others. DVC knows nothing
        # of those others: they run in the place of the first listed one, and every time.
        listed = run.settings.pipelines

        def in_this_run(name: str) -> list[str]:
            group, _, pipeline = name.partition("@")
            if group not in PER_PIPELINE:
                return [name]
            return [f"{group}@{chosen}" for chosen in run.recipes] if pipeline == listed[0] else []

        after = {}
        for name, earlier in needs.items():
            for own in in_this_run(name):
                related = [other for before in earlier for other in in_this_run(before)]
                suffix = own.partition("@")[2]
                after[own] = [
                    o for o in related if not suffix or o.partition("@")[2] in ("", suffix)
                ]

        ordered: dict[str, Stage] = {}

        def visit(name: str) -> None:
            """Depth first, so that each pipeline is finished before the next begins."""
            if name not in ordered:
                for earlier in after[name]:
                    visit(earlier)
                ordered[name] = Stage(name, tuple(after[name]))

        for name in sorted(after, key=lambda name: "@" in name):
            visit(name)
        self.stages = list(ordered.values())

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


@contextmanager
def opened(run: Run, wait: bool) -> Iterator[Graph]:
    """The graph, for as long as this process is the workspace's writer."""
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
    repository.mend(run.layout)
    with (
        run.layout.writing(wait=True),
        writer.reserving(run.layout.local, last=name == "register"),
        closing(run.engine),
    ):
        run.stage(name, *pipeline)
        if name == "register":
            outputs.free(run.layout)
