"""The stream's folder of arriving files. Each is taken once for each content that it has.

Spark's own file source offers a name once, whole or not. So finished files are copied aside, to
waiting/, and Spark follows tickets/, which has a file for each set of copies.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from fraudops.config.layout import read_json, write_json
from fraudops.reading.card_files import original_name
from fraudops.reading.files import UNFINISHED, is_data, settled


class Incoming(NamedTuple):
    file: Path
    origin: Path | None  # the user's file that this is a copy of; None for a file of messages


class Arrivals:
    """The files in a folder that are new.

    Args:
        folder: Where they arrive.
        home: The stream's own folder.
        pattern: Only the files whose names match it are taken.
        most: The files in one set of copies.
        copy: Copies a file, and gives the copy, or None if it mustn't be kept.
    """

    def __init__(
        self,
        folder: Path,
        home: Path,
        pattern: str,
        most: int | None,
        copy: Callable[[Path, Path], Path | None],
    ) -> None:
        self._folder, self._pattern, self._most, self._copy_file = folder, pattern, most, copy
        self._waiting, self.tickets = home / "waiting", home / "tickets"
        self._notes = home / "arrivals.json"
        for needed in (folder, self._waiting, self.tickets):
            needed.mkdir(parents=True, exist_ok=True)
        notes = read_json(self._notes) if self._notes.exists() else {}
        self._sets: int = notes.get("sets", 0)
        # Each file's stamp and digest, by its name.
        self._seen: dict[str, dict[str, str]] = notes.get("files", {})
        shutil.rmtree(self._waiting / _name(self._sets + 1), ignore_errors=True)  # half copied
        for copies in sorted(self._waiting.iterdir()):
            self._issue(copies.name)

    def pass_over(self, files: Iterable[Path]) -> None:
        """Note these files as scored already, so that they are taken only if they change."""
        for file in files:
            if file.is_relative_to(self._folder):
                name = str(file.relative_to(self._folder))
                self._seen[name] = {"stamp": _stamp(file), "digest": _digest(file)}
        self._save()

    def collect(self, patiently: bool = False) -> None:
        """Set aside what is new, oldest first. `patiently` waits for what is being written."""
        changed = self._changed()
        while patiently and not all(map(_is_whole_or_gone, changed)):
            time.sleep(0.5)
        size = self._most or len(changed) or 1
        for first in range(0, len(changed), size):
            copies, before = self._waiting / _name(self._sets + 1), dict(self._seen)
            taken = [self._copy(file, copies) for file in changed[first : first + size]]
            if any(taken):
                self._sets += 1
            if self._seen != before:
                self._save()
            if any(taken):
                self._issue(copies.name)
            else:
                shutil.rmtree(copies, ignore_errors=True)

    def named_by(self, tickets: list[str]) -> list[Incoming]:
        """The copies for these tickets, in order. Those of a batch that has ended are gone."""
        found = []
        for copies in (self._waiting / ticket for ticket in sorted(tickets)):
            for file in _oldest_first(path for path in copies.rglob("*") if path.is_file()):
                found.append(Incoming(file, original_name(self._folder / file.relative_to(copies))))
        return found

    def finish(self, tickets: list[str]) -> None:
        """Drop these tickets' copies. The tickets stay a while, as Spark may offer them again."""
        for ticket in self.tickets.glob("[0-9]*"):
            if ticket.name in tickets:
                shutil.rmtree(self._waiting / ticket.name, ignore_errors=True)
            elif not (self._waiting / ticket.name).exists():
                ticket.unlink()

    def _changed(self) -> list[Path]:
        stamps = dict(self._listing())
        self._seen = {name: seen for name, seen in self._seen.items() if name in stamps}
        changed = (n for n, stamp in stamps.items() if self._seen.get(n, {}).get("stamp") != stamp)
        return _oldest_first(self._folder / name for name in changed)

    def _listing(self) -> Iterator[tuple[str, str]]:
        for path in self._folder.rglob("*"):
            name = path.relative_to(self._folder)
            unfinished = any(Path(part).suffix.lower() in UNFINISHED for part in name.parts)
            if is_data(str(name)) and not unfinished and fnmatch(path.name, self._pattern):
                with suppress(FileNotFoundError):
                    if path.is_file() and path.stat().st_size:
                        yield str(name), _stamp(path)

    def _copy(self, file: Path, copies: Path) -> bool:
        """Whether it was whole and new. If it changes meanwhile, it is left for the next look."""
        name = str(file.relative_to(self._folder))
        copy, is_new = copies / name, False
        with suppress(FileNotFoundError):
            stamp = _stamp(file)
            if settled(file):
                copy.parent.mkdir(parents=True, exist_ok=True)
                digest = _digest(file)
                # An empty stand-in is refused in its turn, like any file that can't be read.
                (copy := self._copy_file(file, copy) or copy).touch()
                shutil.copystat(file, copy)
                if _stamp(file) == stamp:
                    is_new = digest != self._seen.get(name, {}).get("digest")
                    self._seen[name] = {"stamp": stamp, "digest": digest}
        if is_new:
            with copy.open("rb") as written:
                os.fsync(written.fileno())
        else:
            copy.unlink(missing_ok=True)
        return is_new

    def _save(self) -> None:
        write_json(self._notes, {"sets": self._sets, "files": self._seen})

    def _issue(self, name: str) -> None:
        if not (self.tickets / name).exists():
            write_json(self.tickets / name, name)
            time.sleep(0.01)  # Spark puts them in order by their times


def _name(number: int) -> str:
    return f"{number:010d}"


def _oldest_first(files: Iterable[Path]) -> list[Path]:
    dated = []
    for file in files:
        with suppress(FileNotFoundError):
            dated.append((file.stat().st_mtime_ns, file))
    return [file for _, file in sorted(dated)]


def _is_whole_or_gone(file: Path) -> bool:
    try:
        return settled(file)
    except FileNotFoundError:
        return True


def _stamp(file: Path) -> str:
    """A text that changes with the content, even if a sender keeps the size and resets the time."""
    stat = file.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
