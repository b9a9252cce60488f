"""Names and writes that Windows allows."""

from pathlib import Path

import pytest

from coterie.runs.files import write_atomically
from coterie.runs.folder import slug


@pytest.mark.parametrize(
    ("name", "folder"),
    [("aux", "aux_"), ("COM1.v2", "COM1_.v2"), ("control", "control"), ('a:b*"c.', "a-b-c")],
)
def test_a_folder_has_a_name_that_every_system_allows(name, folder):
    assert slug(name) == folder


def test_a_write_waits_for_a_reader_to_close_the_file(tmp_path, monkeypatch):
    readers, replace = ["a sweep", "a report"], Path.replace

    def replace_unless_open(draft, path):
        if readers:
            raise PermissionError(readers.pop())
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    write_atomically(tmp_path / "status.json", b"{}")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"{}"]
