"""Seeded histories of one output: edits, old copies, renames, exports, kills and reruns."""

import itertools
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rsa_caption
from rsa_caption.collection.export.job import Export
from rsa_caption.collection.export.texts import Texts
from rsa_caption.collection.job import Destinations, Job
from rsa_caption.collection.output import Output
from rsa_caption.collection.store import Table
from rsa_caption.collection.templates import Templates
from rsa_caption.datasets.groups import read_groups
from tests import spreadsheet
from tests.reviewer import correct, shown_rows
from tests.toys import drawing

PHOTOS = list(itertools.product(["red", "blue"], ["ball", "flag"], [0, 6]))
SUFFIXES = [".csv", ".jsonl", ".xlsx", ".tsv"]
STEPS = 30


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def captioner(trained, encoder_folder, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return rsa_caption.load(trained["word"], encoder=encoder_folder, device="cpu", cache_dir=cache)


class Shop:
    """A table with two rows for each photo, an output, and what people have put in it."""

    def __init__(self, folder, suffix, captioner, seed):
        self.folder = folder
        self.output = folder / f"out{suffix}"
        self.captioner = captioner
        self.random = random.Random(seed)
        self.listed = set(range(4))
        self.alpha = 4
        self.overwrite = False  # until a run with the new settings has finished
        self.expected = {}  # by sku: the cells that a person filled
        self.texts = (f'été {n}; a "fine", one' for n in itertools.count())
        self.written = set()  # each sku with each caption that a person gave it
        self.copies = []  # of the output, as they were mailed
        self.names = [f"{number}.png" for number in range(len(PHOTOS))]
        self.drawn = itertools.count()
        for number, photo in enumerate(PHOTOS):
            self.draw(number, *photo)

    def draw(self, number, *photo):
        picture = drawing(*photo)
        picture.putpixel((0, 0), (next(self.drawn), 0, 0))  # no two are the same picture
        picture.save(self.folder / self.names[number])

    def run(self, output=None):
        rows = [f"007,{self.names[n]},0{n}{size}" for n in sorted(self.listed) for size in (1, 2)]
        (self.folder / "table.csv").write_text("\n".join(["group,image,sku", *rows]))
        groups = read_groups(self.folder / "table.csv")
        pipeline = self.captioner.configured(
            distractors=2, alpha=self.alpha, length_penalty=0, beam=2
        )
        to = Destinations(self.output.suffix[1:], output or self.output, overwrite=self.overwrite)
        templates = Templates(groups[0].members[0].cells, "{sku}: {caption}")
        Job(groups, to, templates=templates).run(pipeline)

    def run_whole(self):
        self.run()
        self.overwrite = False
        found = {int(row["sku"]): row for row in spreadsheet.load(self.output)}
        assert len(found) == len(spreadsheet.load(self.output))
        assert found.keys() >= {10 * n + size for n in self.listed for size in (1, 2)}
        for sku, cells in self.expected.items():
            assert cells.items() <= found[sku].items()
        for sku, row in found.items():
            own, other = (self.expected.get(n, {}) for n in (sku, sku // 10 * 20 + 3 - sku))
            if "status" not in own and "status" not in other:
                assert row["status"] == "machine"
        assert not list(self.folder.glob("*.old*"))
        with Output(self.output) as output:
            rows = output.store.rows().values()
            had = {
                (int(r.cells["sku"]), text) for r in rows for text in output.store.captions(r.id)
            }
        assert self.written <= had

    def run_with(self, event, patched, most):
        """Run, with an event just before one of the calls of these functions."""
        at = self.random.randint(1, most)
        calls = itertools.count(1)

        def with_event(function):
            def call(*args, **kwargs):
                if next(calls) == at:
                    event()
                return function(*args, **kwargs)

            return call

        with pytest.MonkeyPatch.context() as patch:
            for owner, name in patched:
                patch.setattr(owner, name, with_event(getattr(owner, name)))
            self.run()

    def run_killed(self):
        def kill():
            raise Killed

        try:
            self.run_with(kill, [(Path, "replace"), (Table, "__setitem__")], 40)
        except Killed:
            return

    def run_while_saving(self):
        self.run_with(self.edit, [(os, "fsync"), (Output, "merge")], 4)

    def run_while_reviewing(self):
        self.run_with(self.review, [(Output, "catch_up"), (Job, "_finish")], 2)

    def edit(self):
        if not self.output.exists():
            return
        rows = spreadsheet.load(self.output)
        row = self.random.choice(rows)
        if self.is_outdated(row):
            return
        expected = self.expected.setdefault(int(row["sku"]), {})
        kind = self.random.choice(["caption", "caption", "status", "notes"])
        if kind == "status" and row["status"] == "machine" and "status" not in expected:
            row["status"] = "approved"
            expected |= {"caption": row["caption"], "status": "approved"}
        elif kind == "notes":
            row["notes"] = expected["notes"] = next(self.texts)
        else:
            self.written.discard((int(row["sku"]), row["caption"]))  # perhaps before we saw it
            row["caption"] = next(self.texts)
            expected |= {"caption": row["caption"], "status": "edited"}
            self.written.add((int(row["sku"]), row["caption"]))
        self.random.shuffle(rows)
        separator = self.random.choice(",;\t")
        encoding = self.random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        spreadsheet.save(self.output, rows, separator, encoding, self.random.random() < 0.5)

    def is_outdated(self, row):
        """Whether the file shows an older text than a person's newest, so typing is a conflict."""
        return not self.expected.get(int(row["sku"]), {}).items() <= row.items()

    def review(self):
        if self.output.exists():
            row = self.random.choice(shown_rows(self.output))
            cells = {"caption": next(self.texts), "status": "edited"}
            if self.random.random() < 0.3:
                cells = {"caption": row.caption, "status": "approved"}
            correct(self.output, row.id, cells["caption"], cells["status"])
            self.expected.setdefault(int(row.cells["sku"]), {}).update(cells)
            self.written.add((int(row.cells["sku"]), cells["caption"]))

    def mail_a_copy(self):
        if self.output.exists():
            self.copies.append(self.output.read_bytes())

    def bring_back_a_copy(self):
        """The file that it replaces has been read, since nothing can keep edits it never saw."""
        if self.copies:
            shown_rows(self.output)
            self.output.write_bytes(self.random.choice(self.copies))

    def export(self):
        """It gives out no caption that a person has since replaced."""
        self.run_whole()
        with Output.for_reading(self.output) as output:
            texts = Texts(output, only_reviewed=False, include_doubtful=True, replace=False)
            Export(output, texts, dry_run=False).to_plain(self.folder / "plain.csv")
        for text in (row["caption"] for row in spreadsheet.load(self.folder / "plain.csv")):
            assert all(self.expected[sku]["caption"] == t for sku, t in self.written if t == text)

    def rename_a_photo(self):
        """A run sees it before anything else befalls it: a new picture under a new name is new."""
        self.run_whole()
        number = self.random.choice(sorted(self.listed))
        name = f"renamed {next(self.drawn)}.png"
        (self.folder / self.names[number]).rename(self.folder / name)
        self.names[number] = name
        self.run_whole()

    def add_or_remove_a_photo(self):
        self.listed ^= {self.random.randrange(2, len(PHOTOS))}
        self.overwrite |= len(self.listed) < 4  # or else losing half of them sets the file aside

    def replace_a_photo(self):
        number = self.random.randrange(len(PHOTOS))
        self.draw(number, *self.random.choice(PHOTOS))

    def change_the_settings(self):
        self.alpha = 4 - self.alpha
        self.overwrite = True


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 8))))
def test_no_edit_is_ever_lost(tmp_path, captioner, seed):
    shop = Shop(tmp_path, SUFFIXES[seed % 4], captioner, seed)
    runs = [shop.run_killed, shop.run_while_saving, shop.run_while_reviewing]
    changes = [shop.add_or_remove_a_photo, shop.replace_a_photo, shop.change_the_settings]
    steps = [*runs, *changes, shop.run_whole, shop.run_killed, shop.edit, shop.edit, shop.review]
    steps += [shop.rename_a_photo, shop.export, shop.mail_a_copy, shop.bring_back_a_copy]
    shop.random.choice(runs)()
    shop.mail_a_copy()
    for _ in range(STEPS):
        shop.random.choice(steps)()
    shop.run_whole()
    assert shop.expected


@pytest.mark.parametrize("seed", range(4))
def test_a_killed_run_ends_as_an_unbroken_one(tmp_path, captioner, seed):
    shop = Shop(tmp_path, ".csv", captioner, seed)
    shop.run()
    for _ in range(3):
        shop.edit()
        shop.add_or_remove_a_photo()
        shop.replace_a_photo()
        for path in tmp_path.glob("out.csv*"):
            shutil.copy(path, path.with_name(f"twin-{path.name}"))
        shop.run(tmp_path / "twin-out.csv")
        shop.run_killed()
        shop.run()
        assert shop.output.read_bytes() == (tmp_path / "twin-out.csv").read_bytes()


def test_reviewers_beside_runs_lose_nothing(tmp_path, captioner):
    shop = Shop(tmp_path, ".csv", captioner, 0)
    shop.run()

    def review(number):
        row_id = shown_rows(shop.output)[number].id
        for turn in range(10):
            correct(shop.output, row_id, f"{number} {turn}", "edited")
            assert shown_rows(shop.output)[number].caption == f"{number} {turn}"

    with ThreadPoolExecutor() as pool:
        reviewers = [pool.submit(review, number) for number in range(3)]
        while not all(reviewer.done() for reviewer in reviewers):
            shop.change_the_settings()
            shop.run()
    for reviewer in reviewers:
        reviewer.result()
    assert [row["caption"] for row in spreadsheet.load(shop.output)[:3]] == ["0 9", "1 9", "2 9"]
