"""The examples of docs/attributes.md, in order."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/attributes.md").read_text("utf-8")


def words(text):
    return [float(word) if re.fullmatch(r"[+-]?\d\.\d+", word) else word for word in text.split()]


def test_the_page_shows_what_the_commands_print(cli, capsys):
    for name, table in re.findall(r"`(\w+\.csv)`(?s:.*?)```csv\n([^`]*)", PAGE):
        Path(name).write_text(table)
    sessions = re.findall(r"\$ rsa-caption (.*)\n([^$`]*)", PAGE)
    assert len(sessions) == 4
    for command, shown in sessions:
        shown, cut, _ = shown.partition("...")
        printed = words(cli(*command.split()).out)[: len(words(shown)) if cut else None]
        assert printed == pytest.approx(words(shown), abs=0.05 if cut else 0.0011)
    for code in re.findall(r"```python\n([^`]*)", PAGE):
        exec(code, {})
    assert "[('colour:blue', 'type:chair')]" in capsys.readouterr().out
