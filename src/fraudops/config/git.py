"""The git repository that DVC works in. Dulwich stands in for git, which needn't be installed.

DVC runs outside git only with `no_scm`. Inside git, that setting hides every commit from it, so
that `dvc gc --all-commits` deletes their data. A new workspace is therefore in git from the start.
"""

import logging
import re
from pathlib import Path

from fraudops.config.layout import replacing

log = logging.getLogger(__name__)
_NO_SCM = re.compile(r"(?m)^[ \t]*no_scm[ \t]*=.*\n?")


def top_folder(root: Path) -> Path | None:
    """The top of the git repository that holds this folder, if one does."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)


def in_git(root: Path) -> bool:
    """Whether a git repository holds the workspace, and doesn't ignore it."""
    top = top_folder(root)
    if top in (None, root):
        return top is not None
    from dulwich.errors import NotGitRepository
    from dulwich.ignore import IgnoreFilterManager
    from dulwich.repo import Repo

    try:
        with Repo(str(top)) as repo:
            graph = (root / "dvc.yaml").relative_to(str(top))
            return not IgnoreFilterManager.from_repo(repo).is_ignored(str(graph))
    except NotGitRepository:
        return False


def start(root: Path) -> None:
    """Give a new workspace an empty repository, unless it is in one."""
    from dulwich.repo import Repo

    if not in_git(root):
        Repo.init(str(root)).close()


def remove_no_scm(root: Path) -> None:
    """Take `no_scm` out of DVC's settings if the workspace is in git."""
    for path in (root / ".dvc" / "config", root / ".dvc" / "config.local"):
        text = path.read_text() if path.is_file() else ""
        if _NO_SCM.search(text) and in_git(root):
            with replacing(path) as draft:
                draft.write_text(_NO_SCM.sub("", text))
                draft.chmod(path.stat().st_mode)  # it may hold a remote's password
            log.warning(
                "Took no_scm out of .dvc/%s, as it hides git's commits from DVC. "
                "Commit that change.",
                path.name,
            )
