"""Seeded histories of one output: edits, re-saves, changes of photos, kills, reruns and reviews."""

import itertools
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rsa_caption
from rsa_caption.collection import output_file
from rsa_caption.collection.job import Destinations, run_job
from rsa_caption.collection.output import Output
from rsa_caption.collection.store import Store
from rsa_caption.collection.templates import Templates
from rsa_caption.datasets.groups import read_groups
from tests import spreadsheet
from tests.toys import drawing

PHOTOS = list(itertools.product(["red", "blue"], ["ball", "flag"], [0, 6]))
SUFFIXES = [".csv", ".jsonl", ".xlsx", ".tsv"]
STEPS = 25


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def captioner(trained, encoder_folder):
    return rsa_caption.load(trained["word"], encoder=encoder_folder, device="cpu")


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
        for number, photo in enumerate(PHOTOS):
            drawing(*photo).save(folder / f"{number}.png")

    def run(self, output=None):
        rows = [f"007,{n}.png,0{n}{size}" for n in sorted(self.listed) for size in (1, 2)]
        (self.folder / "table.csv").write_text("\n".join(["group,image,sku", *rows]))
        groups = read_groups(self.folder / "table.csv")
        pipeline = self.captioner.configured(
            distractors=2, alpha=self.alpha, length_penalty=0, beam=2
        )
        to = Destinations(self.output.suffix[1:], output or self.output, overwrite=self.overwrite)
        templates = Templates(groups, "{sku}: {caption}")
        run_job(pipeline, groups, self.folder / "cache", to, templates=templates)

    def run_whole(self):
        self.run()
        self.overwrite = False
        found = {int(row["sku"]): row for row in spreadsheet.load(self.output)}
        assert len(found) == len(spreadsheet.load(self.output))
        assert found.keys() >= {10 * n + size for n in self.listed for size in (1, 2)}
        for sku, cells in self.expected.items():
            assert cells.items() <= found[sku].items()
        for sku, row in found.items():
            assert (row["status"] != "machine") == ("status" in self.expected.get(sku, {}))
        assert not list(self.folder.glob("*.old*"))

    def run_with(self, event, patched):
        """Run, with an event just before one of the calls of these functions."""
        at = self.random.randint(1, 7)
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
            self.run_with(kill, [(Path, "replace"), (output_file, "append")])
        except Killed:
            return

    def run_while_saving(self):
        self.run_with(self.edit, [(os, "fsync"), (Output, "append")])

    def run_while_reviewing(self):
        self.run_with(self.review, [(Output, "append"), (Output, "finish")])

    def edit(self):
        if not self.output.exists():
            return
        rows = spreadsheet.load(self.output)
        row = self.random.choice(rows)
        expected = self.expected.setdefault(int(row["sku"]), {})
        kind = self.random.choice(["caption", "caption", "status", "notes"])
        if kind == "status" and row["status"] == "machine" and "status" not in expected:
            row["status"] = "approved"
            expected |= {"caption": row["caption"], "status": "approved"}
        elif kind == "notes":
            row["notes"] = expected["notes"] = next(self.texts)
        else:
            row["caption"] = next(self.texts)
            expected |= {"caption": row["caption"], "status": "edited"}
        self.random.shuffle(rows)
        separator = self.random.choice(",;\t")
        encoding = self.random.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        spreadsheet.save(self.output, rows, separator, encoding, self.random.random() < 0.5)

    def review(self):
        if self.output.exists():
            store = Store(self.output)
            record = self.random.choice(store.records())
            cells = {"caption": next(self.texts), "status": "edited"}
            if self.random.random() < 0.3:
                cells = {"caption": record["caption"], "status": "approved"}
            store.correct(store.row_id(record), cells["caption"], cells["status"])
            self.expected.setdefault(int(record["sku"]), {}).update(cells)

    def add_or_remove_a_photo(self):
        self.listed ^= {self.random.randrange(2, len(PHOTOS))}
        self.overwrite |= len(self.listed) < 4  # or else losing half of them sets the file aside

    def replace_a_photo(self):
        number = self.random.randrange(len(PHOTOS))
        drawing(*self.random.choice(PHOTOS)[:2], number).save(self.folder / f"{number}.png")

    def change_the_settings(self):
        self.alpha = 4 - self.alpha
        self.overwrite = True


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 8))))
def test_no_edit_is_ever_lost(tmp_path, captioner, seed):
    shop = Shop(tmp_path, SUFFIXES[seed % 4], captioner, seed)
    runs = [shop.run_killed, shop.run_while_saving, shop.run_while_reviewing]
    changes = [shop.add_or_remove_a_photo, shop.replace_a_photo, shop.change_the_settings]
    steps = [*runs, *changes, shop.run_whole, shop.run_killed, shop.edit, shop.edit, shop.review]
    shop.random.choice(runs)()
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
        store = Store(shop.output)
        row_id = store.row_id(store.records()[number])
        for turn in range(10):
            store.correct(row_id, f"{number} {turn}", "edited")
            assert store.records()[number]["caption"] == f"{number} {turn}"

    with ThreadPoolExecutor() as pool:
        reviewers = [pool.submit(review, number) for number in range(3)]
        while not all(reviewer.done() for reviewer in reviewers):
            shop.change_the_settings()
            shop.run()
    for reviewer in reviewers:
        reviewer.result()
    assert [row["caption"] for row in spreadsheet.load(shop.output)[:3]] == ["0 9", "1 9", "2 9"]
