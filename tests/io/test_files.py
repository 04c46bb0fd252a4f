import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from rsa_caption.io.files import decode, read_text
from rsa_caption.io.journal import Journal
from rsa_caption.io.ownership import save
from rsa_caption.io.storage import load_tensors, save_tensors


@given(
    text=st.text().map("image,{}".format),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
@example(text="写真1.jpg\nфото2.jpg", encoding="utf-8")  # noqa: RUF001
@example(text="", encoding="utf-8")
def test_unicode_is_never_taken_for_another_encoding(text, encoding, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "t"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


WESTERN = ["é", "café", "£5", "€10", "shop\u2019s", "Größe", "São João", "œuf", "½ inch", "20°"]
OTHERS = [
    ("красная рубашка", "cp1251", "windows-1251"),
    ("платье", "cp1251", "windows-1251"),
    ("赤いシャツ①", "cp932", "Shift_JIS"),
    ("红色的衬衫", "gbk", "gb18030"),
    ("빨간 셔츠", "cp949", "EUC-KR"),
    ("κόκκινο πουκάμισο", "cp1253", "windows-1253"),
]


@pytest.mark.parametrize("form", ["{}", "image,caption\n0.jpg,{}\n"])
@pytest.mark.parametrize(
    ("words", "codec", "name"), [*((words, "cp1252", "windows-1252") for words in WESTERN), *OTHERS]
)
def test_a_code_page_is_read_with_a_note(form, words, codec, name, tmp_path, caplog):
    (tmp_path / "t.csv").write_bytes(form.format(words).encode(codec))
    assert read_text(tmp_path / "t.csv") == form.format(words)
    (note,) = caplog.messages
    assert f"t.csv is not valid Unicode, so it is read as {name}" in note


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_the_encoding_is_told_with_its_byte_order_and_the_mark_is_dropped(mark, codec):
    content = f"{mark}image,café".encode(codec)
    assert decode(content, Path("t.csv")) == ("image,café", codec)


@pytest.mark.parametrize(
    "write", [lambda path: Journal(path).update(x=1), lambda path: save(path, b"x", "results")]
)
def test_a_full_disk_names_the_file(write, tmp_path, monkeypatch):
    def full(file):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as raised:
        write(tmp_path / "a")
    assert raised.value.filename == str(tmp_path / "a")
    assert not list(tmp_path.glob(".*"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's map of its memory")
def test_loaded_tensors_leave_their_file_unmapped(tmp_path):
    save_tensors(tmp_path / "state", "test", 1, {"a": torch.arange(9.0)}, {})
    tensors, _ = load_tensors(tmp_path / "state", "test", 1)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert tensors["a"].sum() == 36
