"""Show how the time to open the `review` page grows with the number of photos.

Both outputs are served from this process, and opened in turn in headless Chromium. The page is
open when its first caption is in its box and that photo is drawn. Needs the extra `test`.
"""

import io
import os
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, sync_playwright

from rsa_caption.collection.review.server import ReviewServer
from rsa_caption.errors import InputError
from rsa_caption.io.records import as_jsonl
from rsa_caption.io.text import aligned

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
IS_OPEN = "() => document.querySelector('article.current img')?.naturalWidth > 0"
IS_SAVED = "() => document.getElementById('done').textContent.startsWith('Saved')"
PATIENCE = 120_000  # milliseconds


def write_output(folder: Path, count: int) -> Path:
    """Each photo has a file of its own and nine look-alikes. Every tenth is doubtful."""
    folder.mkdir()
    photo = io.BytesIO()
    Image.linear_gradient("L").resize((480, 600)).convert("RGB").save(photo, "JPEG")
    names = [f"{number}.jpg" for number in range(count)]
    records = []
    for number, name in enumerate(names):
        (folder / name).write_bytes(photo.getvalue())
        records.append(
            {
                "image": name,
                "group": 1,
                "caption": f"A grey hooded sweatshirt with the number {number}.",
                "literal": "A grey sweatshirt.",
                "distractors": [names[number - back] for back in range(1, 10)],
                "rival": names[number - 1],
                "probability": 0.9,
                "review": [] if number % 10 else ["speaker unsure"],
                "version": 1,
            }
        )
    output = folder / "captions.jsonl"
    output.write_bytes(as_jsonl(records))
    return output


@contextmanager
def serving(output: Path) -> Iterator[str]:
    server = ReviewServer(output)
    thread = threading.Thread(target=server.serve)
    thread.start()
    try:
        yield server.address
    finally:
        server.stop()
        thread.join()


def seconds_to_open(browser: Browser, address: str) -> float:
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(address, wait_until="commit")
        page.wait_for_function(IS_OPEN, timeout=PATIENCE)
        seconds = time.perf_counter() - start
        page.wait_for_load_state("networkidle")  # its other photos must not slow the next one
    return seconds


def seconds_to_save(browser: Browser, address: str) -> float:
    """Of the second approval, which has the first one's changes to read."""
    with browser.new_page() as page:
        page.goto(address, wait_until="networkidle")
        for _ in range(2):
            page.evaluate("document.getElementById('done').textContent = ''")
            start = time.perf_counter()
            page.keyboard.press("Enter")
            page.wait_for_function(IS_SAVED, timeout=PATIENCE)
        return time.perf_counter() - start


def main(small: int = 200, large: int = 20_000, repeats: int = 5) -> None:
    """Print the median time to open each output's page, and the ratio of the two."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        raise InputError("this benchmark needs Chromium")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where its sandbox cannot start

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        addresses = []
        starts = []
        for name, count in [("small", small), ("large", large)]:
            output = write_output(folder / name, count)
            start = time.perf_counter()
            addresses.append(stack.enter_context(serving(output)))
            starts.append(time.perf_counter() - start)

        chromium = stack.enter_context(sync_playwright()).chromium
        browser = chromium.launch(executable_path=program, args=QUIET, chromium_sandbox=not as_root)
        seconds_to_open(browser, addresses[0])  # warms the browser up
        rounds = [[seconds_to_open(browser, each) for each in addresses] for _ in range(repeats)]
        opens = [statistics.median(times) for times in zip(*rounds, strict=True)]
        saves = [seconds_to_save(browser, each) for each in addresses]

    table = [["seconds", f"{small:,} photos", f"{large:,} photos", "ratio"]]
    steps = {"open the page": opens, "read the output, once": starts, "save a change": saves}
    for step, (few, many) in steps.items():
        table.append([step, f"{few:.2f}", f"{many:.2f}", f"{many / few:.2f}"])
    print(aligned(table))


if __name__ == "__main__":
    from command import run_script

    run_script(main)
