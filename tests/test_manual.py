"""The manual is held to the product: its blocks run, and its links, flags and names exist.

A block's language says what becomes of it:

    sh, python       It is run after the page's earlier blocks, in a folder that is like a clone.
    console          The commands after "$" are run, and must print the lines below them.
    output           The block before it must print this.
    csv, json, toml  It is saved, under the name in the sentence "Save ... as `NAME`" before it.
    text             It is only read, and may hold no command.

A block whose first line is a comment such as "# Needs data" is only parsed, unless there is a
stand-in for what it needs. Tiny random models stand in for the large ones.
"""

import ast
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
import typer.main
from markdown_it import MarkdownIt

from rsa_caption.cli import app
from rsa_caption.cli.demo import PHOTOS
from rsa_caption.collection.review.server import ReviewServer
from tests.listeners.test_contrastive import save_tiny
from tests.reviewer import correct
from tests.served.stand_ins import Server
from tests.tiny_models import save_tiny_model
from tests.toy_flickr8k import write_flickr8k

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
MOST_WORDS = 20_000  # under docs/

PROGRAM = typer.main.get_command(app)
MARK = re.compile(r"# Needs (data|a download|a server|a GPU)\b")
HAS_STAND_IN = ("# Needs data: Flickr8k", "# Needs a server")
SAVE_AS = re.compile(r"\b[Ss]ave\b[^`]*\bas\s+`([^`]+)`")
COMMAND = re.compile(r"^\s*(\$ |rsa-caption |python3? |pip |torchrun )", re.MULTILINE)
TINY_SPEAKERS = (
    "HuggingFaceTB/SmolVLM-256M-Instruct",
    "HuggingFaceTB/SmolVLM-500M-Instruct",
    "Qwen/Qwen3-VL-2B-Instruct",
)
TINY_LISTENERS = {
    "google/siglip-base-patch16-224": "Siglip",
    "google/siglip2-base-patch16-224": "CLIP",
}


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    saved_as: str | None

    @property
    def is_run(self):
        is_code = self.language in ("sh", "console", "python") and not self.saved_as
        return is_code and (not MARK.match(self.text) or self.text.startswith(HAS_STAND_IN))

    def commands(self):
        """Each command of a shell block, with the output that is shown for it."""
        text = re.sub(r"\\\n\s*", "", self.text)
        if self.language == "console":
            return [part.partition("\n")[::2] for part in re.split(r"(?m)^\$ ", text)[1:]]
        lines = [line for line in text.splitlines() if line and not line.startswith("#")]
        return [(command, "") for line in lines for command in line.split(" && ")]


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks_of(page):
    paragraph = ""
    for token in tokens_of(page):
        if token.type == "inline":
            paragraph = token.content
        elif token.type in ("fence", "code_block"):
            name = SAVE_AS.search(paragraph)
            place = f"{page.name}:{token.map[0] + 1}"
            text = token.content
            if text.startswith(HAS_STAND_IN):  # one small cluster is enough, and is quick
                text = re.sub(r"--count \d+", "--count 1 --size 2", text)
                text = re.sub(r"count=\d+", "count=1, size=2", text)
            yield Block(place, token.info or "text", text, name and name[1])
            paragraph = ""


def inline(page, *kinds):
    children = (child for token in tokens_of(page) for child in token.children or ())
    return [child for child in children if child.type in kinds]


def spans_of(page):
    return [child.content for child in inline(page, "code_inline")]


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def test_the_manual_is_short():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL[1:]) <= MOST_WORDS


@for_each(MANUAL)
def test_every_block_is_run_or_marked(page):
    blocks = list(blocks_of(page))
    for before, block in zip([None, *blocks], blocks, strict=False):
        if block.saved_as:
            assert any(b.is_run and block.saved_as in b.text for b in blocks), block.place
        elif block.language == "output":
            assert before.is_run, block.place
        elif block.language == "text":
            assert not COMMAND.search(block.text), block.place
        else:
            assert block.is_run or MARK.match(block.text), block.place


def parse(command):
    """Raises unless the program, if it is one of ours, takes these arguments."""
    command = re.sub(r"^torchrun .* -m rsa_caption|^\.venv/bin/rsa-caption", "rsa-caption", command)
    program, *arguments = shlex.split(command, comments=True)
    if program == "rsa-caption" and arguments[0] not in ("--version", "COMMAND"):
        PROGRAM.commands[arguments[0]].make_context(program, arguments[1:])
    elif program == "python" and arguments[0].startswith("scripts/"):
        script = import_module(f"scripts.{Path(arguments[0]).stem}")
        own = getattr(script, "app", None)
        if "run_script(main)" in (ROOT / arguments[0]).read_text("utf-8"):
            own = typer.Typer()
            own.command()(script.main)
        if own in (None, app):  # it has no Typer command of its own
            assert not [each for each in arguments if each.startswith("-")], command
        else:
            typer.main.get_command(own).make_context(program, arguments[1:])


@for_each(MANUAL)
def test_every_command_and_flag_exists(page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")  # the scripts import each other
    for block in blocks_of(page):
        if block.language == "python":
            ast.parse(block.text)
        elif block.language in ("sh", "console"):
            for command, _ in block.commands():
                parse(command)
    options = [option for command in PROGRAM.commands.values() for option in command.params]
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    for span in spans_of(page):
        if span.startswith("python scripts/"):
            parse(span)
        elif span.startswith(("--", "rsa-caption ")):
            assert set(re.findall(r"--[a-z][\w-]*", span)) <= {*flags, "--help", "--version"}, span


def anchors_of(page):
    tokens = tokens_of(page)
    headings = [
        tokens[n + 1].content for n, each in enumerate(tokens) if each.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@for_each(PAGES)
def test_every_link_leads_somewhere(page):
    for link in inline(page, "link_open", "image"):
        address = link.attrs.get("href") or link.attrs["src"]
        if not address.startswith("https://"):
            name, _, anchor = address.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), address
            assert not anchor or anchor in anchors_of(target), address


def test_the_readme_lists_every_page():
    linked = {link.attrs["href"] for link in inline(MANUAL[0], "link_open")}
    assert linked >= {page.relative_to(ROOT).as_posix() for page in PAGES[1:]}


def test_the_source_cites_only_pages_that_exist():
    for folder in ("rsa_caption", "scripts"):
        for file in (ROOT / folder).rglob("*.py"):
            for name in re.findall(r"docs/[\w-]+\.md", file.read_text("utf-8")):
                assert (ROOT / name).exists(), file


def test_the_architecture_names_only_what_exists():
    package = ROOT / "rsa_caption"
    source = "\n".join(file.read_text("utf-8") for file in package.rglob("*.py"))
    for span in spans_of(ROOT / "docs/architecture.md"):
        if span.endswith((".py", "/")):
            assert (package / span).exists() or (ROOT / span).exists(), span
        elif re.fullmatch(r"[A-Z]\w+(\.\w+)?", span):
            for name in span.split("."):
                assert re.search(rf"(class|def) {name}\b|\n{name}(: .+)? = ", source), span


@for_each(sorted(ROOT.glob("tests/frozen/surface-*.json")))
def test_what_a_release_documented_can_still_be_found(page):
    words = set(re.findall(r"[\w-]+", " ".join(each.read_text("utf-8") for each in MANUAL)))
    for name, arguments in json.loads(page.read_text("utf-8")).items():
        if name.startswith("rsa-caption "):
            assert {flag.partition("=")[0] for flag in arguments} <= words, name
        else:
            assert name.rpartition(".")[2] in words, name


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Tiny models in folders that are named as on the hub, and drawings laid out as Flickr8k."""
    folder = tmp_path_factory.mktemp("stand-ins")
    speaker = save_tiny_model("idefics3", tmp_path_factory.mktemp("speaker"))
    for name in TINY_SPEAKERS:
        shutil.copytree(speaker, folder / name)
    for name, family in TINY_LISTENERS.items():
        save_tiny(family, folder / name)
    write_flickr8k(folder / "DATA")
    (folder / "cache").mkdir()
    return folder


class Reader:
    """Follows a page, as a user would. At `review`, it approves every caption."""

    def __init__(self, cli, capsys, server):
        self._cli = cli
        self._capsys = capsys
        self._server = server

    def follow(self, page):
        printed = ""
        for block in blocks_of(page):
            if block.saved_as:
                Path(block.saved_as).write_text(block.text, "utf-8")
            elif block.language == "output":
                assert printed == block.text, block.place
            elif block.is_run and block.language == "python":
                self._capsys.readouterr()
                exec(compile(block.text, block.place, "exec"), {"__name__": "__main__"})
                printed = self._capsys.readouterr().out
            elif block.is_run:
                for command, shown in block.commands():
                    printed = self._run(command)
                    assert shows(printed, shown), f"{block.place} printed:\n{printed}"

    def _run(self, command):
        program, *arguments = shlex.split(command, comments=True)
        if program == "rsa-caption":
            return self._run_ours(arguments)
        if program == "python":
            self._capsys.readouterr()
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(sys, "argv", arguments)
                runpy.run_path(arguments[0], run_name="__main__")
            return self._capsys.readouterr().out
        assert program in ("mkdir", "cp"), f"mark what {command} needs"
        return subprocess.check_output(command, shell=True, text=True)

    def _run_ours(self, arguments):
        name = arguments[0]
        if "--server" in arguments:
            arguments[arguments.index("--server") + 1] = self._server.url
        if any("--cache-dir" in option.opts for option in PROGRAM.commands[name].params):
            arguments += ["--cache-dir", "cache"]
        result = self._cli(*arguments)
        if "cannot download" in result.err:
            pytest.skip("needs an encoder from the hub")
        assert result.status in ((0, 1) if name == "check" else (0,)), f"{arguments}: {result.err}"
        if name == "review":
            correct(arguments[1], "", None, "approved")
        return result.out


def cells_of(line):
    """Each cell, with its tolerance. Numbers with two decimals may come from 16-bit arithmetic."""
    for cell in filter(None, re.split(r"\s\s+|\.\.\.", line.strip())):
        number = re.fullmatch(r"[+-]?\d\.(\d\d\d?)", cell)
        tolerance = number and {2: 0.03, 3: 0.0011}[len(number[1])]
        yield (float(cell), tolerance) if number else (cell.strip(), None)


def shows(printed, shown):
    """Whether the shown lines were printed, in order. The manual may leave out rows and columns."""

    def is_part_of(line, part):
        cells = (cell for cell, _ in cells_of(line))
        wanted = [pytest.approx(cell, abs=by) if by else cell for cell, by in cells_of(part)]
        return all(each in cells for each in wanted)

    lines = iter(printed.splitlines())
    parts = [part for part in shown.splitlines() if part.strip(" .")]
    return all(any(is_part_of(line, part) for line in lines) for part in parts)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("a.jpg  a red bus\n...\nb.jpg  0.52", True),
        ("a.jpg  a red", False),
        ("b.jpg\na.jpg", False),
        ("b.jpg  0.502", False),
    ],
)
def test_the_comparison_itself(shown, expected):
    assert shows("a.jpg   0.900   a red bus\nb.jpg   0.500   a bus", shown) == expected


@for_each([page for page in MANUAL if any(block.is_run for block in blocks_of(page))])
def test_the_page_works(page, stand_ins, cli, capsys, monkeypatch):
    for folder in [*stand_ins.iterdir(), ROOT / "rsa_caption", ROOT / "examples"]:
        Path(folder.name).symlink_to(folder)
    if page.name != "tutorial.md":  # which makes this folder itself
        Path("photos").mkdir()
        named = re.findall(r"shirt-(\d)\.jpg", page.read_text("utf-8"))
        for number in {"1", "2", "3", *named}:  # each further photo costs time
            shutil.copy(PHOTOS / f"shirt-{number}.jpg", "photos")
    monkeypatch.setattr(ReviewServer, "serve", lambda server: server._server.server_close())
    monkeypatch.setattr(sys, "setswitchinterval", lambda _: None)
    server = Server(say=lambda request, number: f"A shirt with {'a blue ' * number}collar.")
    try:
        Reader(cli, capsys, server).follow(page)
    finally:
        server.stop()
