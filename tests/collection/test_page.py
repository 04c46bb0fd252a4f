"""The report, in headless Chromium."""

import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from rsa_caption.collection.page import mark_differences, render_page
from tests.toys import drawing

HOSTILE = '</script><script>document.title = "run"</script><img src=x onerror="document.title=1">é'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
sentences = st.lists(st.sampled_from("abcd"), min_size=1).map(" ".join)


@given(sentences, sentences)
def test_runs_spell_the_captions_and_the_unmarked_ones_agree(first, second):
    runs = mark_differences(first, second)
    assert [" ".join(each).split() for each in runs] == [first.split(), second.split()]
    assert runs[0][::2] == runs[1][::2]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Ten thousand records: every tenth is not distinct, and three failed."""
    folder = tmp_path_factory.mktemp("report")
    drawing("red", "ball").save(folder / "a.png")
    names = [HOSTILE, *(f"photo {n}.png" for n in range(1, 10_000))]
    records = [
        {
            **{"image": name, "group": HOSTILE, HOSTILE: HOSTILE, "probability": 0.5},
            **{"caption": f"a red ball {n}", "literal": f"a small ball {n}", "rival": names[n - 1]},
            **{"distractors": [names[n - k] for k in range(1, 10)]},
            "reason": None if n % 10 else "fits a rival",
        }
        for n, name in enumerate(names)
    ]
    records[1:4] = [{"image": name, "group": HOSTILE, "error": HOSTILE} for name in names[1:4]]
    places = {(HOSTILE, name): folder / "a.png" for name in names}
    (folder / "page.html").write_bytes(render_page(records, places, {"prefix": HOSTILE}))
    (folder / "a.png").unlink()  # the page stands alone
    return folder / "page.html"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where its sandbox cannot start
    with sync_playwright() as tools:
        yield tools.chromium.launch(
            executable_path=program, args=QUIET, chromium_sandbox=not as_root
        )


@pytest.fixture
def page(browser, report):
    page, problems = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: problems.append(request.url))
    page.goto(report.as_uri())
    yield page
    assert [p for p in problems if not str(p).startswith("data:")] == [report.as_uri()]
    page.close()


def test_a_phone_shows_one_page_with_users_text_as_text(page):
    first = page.locator("article").first
    assert (page.title(), first.locator("h2").text_content()) == ("Captions", HOSTILE)
    assert first.locator("mark").all_text_contents() == ["red", "small"]
    assert first.locator("li img").count() == 9
    assert page.locator("article").count() == 50
    assert page.evaluate("[...document.images].every(image => image.naturalWidth === 48)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_filters_search_and_pages_work_by_keyboard(page):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.locator("#status").text_content().partition(".")[0]

    assert press("Tab", "Tab", "ArrowRight") == "1 to 50 of 1000"
    assert press("Tab", "Tab", "Tab", "Enter") == "51 to 100 of 1000"
    assert press("Shift+Tab", "Shift+Tab", "ArrowRight") == "1 to 3 of 3"
    assert press("ArrowRight", "Tab", *"ball 9999") == "1 to 1 of 1"
    assert press("x") == "No photo matches"
