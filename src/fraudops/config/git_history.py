"""What git remembers of a workspace's files."""

import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from dulwich.object_store import tree_lookup_path
from dulwich.objects import Commit, ObjectID, Tag, Tree
from dulwich.repo import Repo

from fraudops.config import git

_IN_REFLOG = re.compile(rb"(?m)^[0-9a-f]+ ([0-9a-f]+) ")


def every_version(root: Path, wanted: Callable[[str], bool]) -> Iterator[bytes]:
    """The contents of some files, in git's index and in every commit.

    Args:
        root: The workspace's folder, which may lie inside a larger repository.
        wanted: Says from a file's name whether to give it.
    """
    top = git.top_folder(root)
    if top is None:
        return

    def is_wanted(name: bytes) -> bool:
        return wanted(name.decode(errors="replace"))

    folder = b"/".join(part.encode() for part in root.relative_to(top).parts)
    with Repo(str(top)) as repo:
        blobs = {entry.sha for path, entry in _staged(repo) if is_wanted(path)}
        trees = list(_trees(repo, folder))
        seen = set()
        while trees:
            sha = trees.pop()
            if sha in seen:
                continue
            seen.add(sha)
            tree = repo[sha]
            if not isinstance(tree, Tree):
                continue
            for entry in tree.iteritems():
                if stat.S_ISDIR(entry.mode):
                    trees.append(entry.sha)
                elif stat.S_ISREG(entry.mode) and is_wanted(entry.path):
                    blobs.add(entry.sha)
        for sha in blobs:
            yield repo[sha].as_raw_string()


def _staged(repo: Repo) -> list:
    return list(repo.open_index().iteritems()) if Path(repo.index_path()).exists() else []


def _trees(repo: Repo, folder: bytes) -> Iterator[ObjectID]:
    """This folder in each commit of any branch, tag, stash or DVC experiment."""
    waiting, seen = list(repo.get_refs().values()), set()
    for reflog in filter(Path.is_file, Path(repo.commondir(), "logs").rglob("*")):
        waiting += _IN_REFLOG.findall(reflog.read_bytes())
    while waiting:
        sha = waiting.pop()
        if sha in seen or sha not in repo.object_store:  # a shallow clone lacks some
            continue
        seen.add(sha)
        found = repo[sha]
        if isinstance(found, Tag):
            waiting.append(found.object[1])
        elif isinstance(found, Commit):
            waiting += found.parents
            try:
                yield tree_lookup_path(repo.__getitem__, found.tree, folder)[1]
            except KeyError:  # the workspace was not there yet
                continue
