import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsa_caption.io.ownership import LEDGER, save

FROZEN = Path(__file__).parents[1] / "frozen"


def kept_in(folder):
    return sorted(path.read_bytes() for path in folder.glob("*.old*"))


@given(st.lists(st.sampled_from(["we write", "they write", "they add", "they delete"])))
def test_exactly_what_someone_else_wrote_is_kept(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("folder") / "out"
    theirs = None  # what the file holds, if someone else wrote last
    expected = []
    for number, step in enumerate(steps):
        content = f"{number}: {step}.".encode()
        if step == "we write":
            save(path, content, "results")
            assert path.read_bytes() == content
            expected += [theirs] if theirs else []
            theirs = None
        elif step == "they delete":
            path.unlink(missing_ok=True)
            theirs = None
        else:
            with path.open("wb" if step == "they write" else "ab") as file:
                file.write(content)
            theirs = path.read_bytes()
    assert kept_in(path.parent) == sorted(expected)


def test_a_result_of_another_kind_is_kept(tmp_path, caplog):
    save(tmp_path / "out", b"model", "model")
    save(tmp_path / "out", b"table", "selections")
    assert kept_in(tmp_path) == [b"model"]
    assert "kept as out.old" in caplog.text


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_both_files_have_the_permissions_of_the_one_replaced(mode, tmp_path):
    (tmp_path / "out").write_text("private")
    (tmp_path / "out").chmod(mode)
    save(tmp_path / "out", b"results", "results")
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("out*")] == [mode, mode]


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index").write_text("theirs")
    (tmp_path / "out").symlink_to("site/index")
    save(tmp_path / "out", b"one", "results")
    save(tmp_path / "site/index", b"two", "results")
    assert (tmp_path / "out").read_bytes() == b"two"
    assert (kept_in(tmp_path), kept_in(tmp_path / "site")) == ([b"theirs"], [])


@pytest.mark.parametrize("ledger", [b"", b"[" * 9_999, b'{"files": 1}', b'{"version": 2}'])
def test_a_damaged_ledger_vouches_for_nothing(ledger, tmp_path):
    save(tmp_path / "out", b"one", "results")
    (tmp_path / LEDGER).write_bytes(ledger)
    save(tmp_path / "out", b"two", "results")
    save(tmp_path / "out", b"three", "results")
    assert kept_in(tmp_path) == [b"one"]


def test_a_ledger_of_version_1_still_vouches(tmp_path):
    shutil.copy(FROZEN / "ledger-v1.json", tmp_path / LEDGER)
    shutil.copy(FROZEN / "selections-v1.csv", tmp_path)
    save(tmp_path / "selections-v1.csv", b"other results", "selections")
    assert kept_in(tmp_path) == []
