"""What git remembers of a workspace's files."""

import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from dulwich.object_store import tree_lookup_path
from dulwich.objects import Commit, ObjectID, Tag, Tree
from dulwich.repo import Repo

_IN_REFLOG = re.compile(rb"(?m)^[0-9a-f]+ ([0-9a-f]+) ")


def every_version(root: Path, wanted: Callable[[str], bool]) -> Iterator[bytes]:
    """The contents of the files with a `wanted` name, in the index and in every commit."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return
    with Repo(str(top)) as repo:
        blobs = {
            entry.sha for path, entry in _staged(repo) if wanted(path.decode(errors="replace"))
        }
        trees, seen = (
            [*_trees(repo, b"/".join(map(str.encode, root.relative_to(top).parts)))],
            set(),
        )
        while trees:
            if (sha := trees.pop()) in seen or not isinstance(tree := repo[sha], Tree):
                continue
            seen.add(sha)
            for entry in tree.iteritems():
                if stat.S_ISDIR(entry.mode):
                    trees.append(entry.sha)
                elif stat.S_ISREG(entry.mode) and wanted(entry.path.decode(errors="replace")):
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
        if (sha := waiting.pop()) in seen or sha not in repo.object_store:  # a shallow clone
            continue
        seen.add(sha)
        if isinstance(found := repo[sha], Tag):
            waiting.append(found.object[1])
        elif isinstance(found, Commit):
            waiting += found.parents
            try:
                yield tree_lookup_path(repo.__getitem__, found.tree, folder)[1]
            except KeyError:  # the workspace was not there yet
                continue
