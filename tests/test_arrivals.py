"""Which of the files in the stream's folder are taken, and when."""

import os
import shutil

import pytest

from fraudops.distributed.arrivals import Arrivals


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "arriving"


def send(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (0, 1e9))


def taken(inbox, finish=True):
    """By a stream that starts anew each time."""
    arrivals = Arrivals(inbox, inbox.with_name("stream"), "*", None, shutil.copy2)
    arrivals.collect()
    tickets = [ticket.name for ticket in arrivals.tickets.iterdir()]
    files = arrivals.named_by(tickets)
    found = [(str(origin.relative_to(inbox)), file.read_text()) for file, origin in files]
    if finish:
        arrivals.finish(tickets)
    return found


def test_a_file_is_taken_once_it_is_whole_wherever_it_lies(inbox):
    send(inbox / "empty.csv", "")
    send(inbox / "day/1.csv", "one")
    send(inbox / "2.csv.part", "two")
    send(inbox / ".DS_Store", "not data")
    (inbox / "growing.csv").write_text("hal")
    assert taken(inbox) == [("day/1.csv", "one")]
    send(inbox / "empty.csv", "filled")
    send(inbox / "growing.csv", "half and half")
    (inbox / "2.csv.part").rename(inbox / "2.csv")
    expected = {"2.csv": "two", "empty.csv": "filled", "growing.csv": "half and half"}
    assert dict(taken(inbox)) == expected
    assert taken(inbox) == []


def test_a_name_is_taken_again_with_each_new_content_even_if_the_last_is_still_waiting(inbox):
    send(inbox / "export.csv", "one")
    taken(inbox, finish=False)
    send(inbox / "export.csv", "two")  # of the same size and time
    assert taken(inbox) == [("export.csv", "one"), ("export.csv", "two")]
    send(inbox / "export.csv", "two")
    assert taken(inbox) == []
