"""Show that reading a groups file takes time linear in its size, whatever it holds.

Each input is read at one size and at eight times that size, in CPU time. A ratio near 1 is linear,
and a quadratic reader would give 8.
"""

import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rsa_caption.datasets.groups import read_groups
from rsa_caption.errors import InputError
from rsa_caption.io.text import aligned
from rsa_caption.io.workbooks import as_workbook

GROWTH = 8
MEASURED_FOR = 0.1  # seconds, at least
HEADER = "group,image\n"
ROW = "a,0.jpg\n"
RUNS = ("-", ":-", " ", ",", '"', "|", "`", "_", "\n", "\\", "a/", "#1", "\u0301\u0316", "[")

Maker = Callable[[int], str | bytes]  # from a size in characters, roughly


def rows(size: int) -> list[list[str]]:
    return [[f"g{n // 10}", f"photos/{n}.jpg"] for n in range(size // 20)]


def makers() -> dict[str, Maker]:
    found: dict[str, Maker] = {
        "ordinary rows": lambda size: HEADER + "\n".join(map(",".join, rows(size))),
        "ordinary rows, .xlsx": lambda size: as_workbook([["group", "image"], *rows(size)]),
        "JSON Lines": lambda size: '{"images": ["a.jpg", "b.jpg"]}\n' * (size // 30),
        "rows for one photo": lambda size: (
            "group,image,sku\n" + "".join(f"a,0.jpg,{n}\n" for n in range(size // 12))
        ),
        "Cyrillic code page": lambda size: (HEADER + "платье,0.jpg\n" * (size // 13)).encode(
            "cp1251"
        ),
        "an open quote": lambda size: HEADER + 'a,"' + ROW * (size // 8),
    }
    for run in RUNS:

        def repeated(size: int, run: str = run) -> str:
            return run * (size // len(run))

        def as_title(size: int, repeated: Callable[[int], str] = repeated) -> str:
            return f"{repeated(size)} Spring\n{HEADER}{ROW}"

        def as_cells(size: int, repeated: Callable[[int], str] = repeated) -> str:
            return f"{HEADER}a{repeated(size)},{repeated(size)}.jpg\n"

        found[f"title of {run!a}"] = as_title
        found[f"cells of {run!a}"] = as_cells
    return found


def seconds_a_character(make: Maker, size: int, path: Path) -> float:
    content = make(size)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    start = time.process_time()
    reads = 0
    while time.process_time() - start < MEASURED_FOR:
        with suppress(InputError):
            read_groups(path)
        reads += 1
    return (time.process_time() - start) / reads / size


def main(size: int = 15_000) -> None:
    """Print each input's time a character at the larger size, and as a ratio to the smaller's."""
    logging.disable()
    table = [["input", "ns a character", "ratio"]]
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "groups")
        for name, make in makers().items():
            seconds_a_character(make, 100, path)  # imports what this input needs
            small = seconds_a_character(make, size, path)
            large = seconds_a_character(make, GROWTH * size, path)
            ratios.append(large / small)
            table.append([name, f"{large * 1e9:,.0f}", f"{ratios[-1]:.2f}"])
    print(aligned(table))
    print(f"largest ratio of {len(ratios)}: {max(ratios):.2f}")


if __name__ == "__main__":
    from command import run_script

    run_script(main)
