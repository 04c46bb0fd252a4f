"""The page in headless Chromium, as a report's file and as `review` serves it."""

import io
import json
import os
import shutil
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from rsa_caption.collection.page import save_page
from rsa_caption.collection.page.differences import mark_differences
from tests.collection.browsing import HOSTILE, REGION, on_disk, serving, write_output
from tests.reviewer import correct, shown_rows

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PHONE = {"width": 360, "height": 700}
sentences = st.lists(st.sampled_from("abcd"), min_size=1).map(" ".join)
expect.set_options(timeout=20_000)


@given(sentences, sentences)
def test_runs_spell_the_captions_and_the_unmarked_ones_agree(first, second):
    runs = mark_differences(first, second)
    assert [" ".join(each).split() for each in runs] == [first.split(), second.split()]
    assert runs[0][::2] == runs[1][::2]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where its sandbox cannot start
    with sync_playwright() as tools:
        yield tools.chromium.launch(
            executable_path=program, args=QUIET, chromium_sandbox=not as_root
        )


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    records = [json.loads(line) for line in write_output(folder).read_text().splitlines()]
    places = {("shop", record["image"]): folder / record["image"] for record in records}
    path = tmp_path_factory.mktemp("report") / "page.html"
    save_page(path, records, places, {"prefix": HOSTILE})
    shutil.rmtree(folder)  # the page stands alone
    return path


@pytest.fixture
def output(tmp_path):
    return write_output(tmp_path)


@contextmanager
def opened(browser, address):
    """The page may raise no error, and ask no one else for anything."""
    page = browser.new_page(viewport=PHONE)
    seen = []
    page.on("pageerror", lambda error: seen.append(str(error)))
    page.on("request", lambda request: seen.append(request.url))
    page.goto(address)
    expect(page.locator("article.current")).to_be_focused()
    yield page
    page.close()
    assert [each for each in seen if not each.startswith(("data:", address))] == []


@pytest.fixture
def served(browser, output):
    with serving(output) as server, opened(browser, server.address) as page:
        yield page


@pytest.fixture(params=["report", "served"])
def page(request, browser):
    if request.param == "served":
        yield request.getfixturevalue("served")
    else:
        with opened(browser, request.getfixturevalue("report").as_uri()) as page:
            yield page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def expect_place(page, status, image=None):
    expect(page.locator("#items")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#status")).to_have_text(status)
    if image:
        expect(page.locator("article.current h2")).to_have_text(image)
        expect(page.locator("article.current")).to_be_in_viewport()


def card_of(page, image):
    return page.get_by_role("article", name=image, exact=True)


def test_a_phone_shows_reasons_rivals_and_regions_with_users_text_as_text(page):
    warnings = page.locator("article .warning").all_text_contents()
    telling = ["a copy", "same text", "also fits", "cut short", "unsure", "name or writing"]
    telling += ["was replaced", "row in your table", "did not list", "a later reason", "unreadable"]
    assert [words in text for words, text in zip(telling, warnings, strict=True)] == [True] * 11

    card = card_of(page, "photo 0.png")
    assert card.locator("textarea, .caption").evaluate("e => e.value ?? e.textContent") == HOSTILE
    assert card.locator(".choices mark").first.text_content() == "<b>"
    assert card_of(page, "photo 67.png").locator(".rival q").text_content() == HOSTILE
    assert (page.title(), page.locator("main b, main script, img[src=x]").count()) == (
        "Captions",
        0,
    )
    assert "Distinct, which does not mean true" in card.text_content()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    card_of(page, REGION).locator("figure button").first.click()
    large = page.locator("dialog img")
    expect(large).to_have_js_property("naturalWidth", 40)
    shot = Image.open(io.BytesIO(large.screenshot())).convert("RGB")
    assert shot.getpixel((20, shot.height // 2)) == pytest.approx((0, 0, 255), abs=10)
    press(page, "ArrowRight")
    expect(page.locator("dialog p")).to_have_text("Look-alike: photo 4.png")  # the rival is first
    press(page, "Escape", "r")
    expect_place(page, "1 to 20 of 70", "photo 4.png")
    page.go_back()
    expect_place(page, "1 to 20 of 70", REGION)


def test_search_takes_the_starts_of_words_in_any_order_and_the_counts_follow(page):
    found = {
        "red": 34,  # not those that are "covered"
        "BALL 33 red": 1,
        "ete robe": 1,
        "strasse": 1,
        "ドレス": 1,
        "small 12": 1,  # of a literal caption
        "unread": 1,  # of an error
        "s-44": 1,
        "all": 0,
    }
    for query, count in found.items():
        page.locator("[name=find]").fill(query)
        expect_place(page, f"1 to {min(count, 20)} of {count}" if count else "No photo matches")
    page.locator("[name=find]").fill("red")
    counts = ["(34)", "(5)", "(1)", "(34)", "(0)", "(0)"]
    expect(page.locator("fieldset span")).to_have_text(counts)


def test_reload_and_back_keep_the_filter_the_search_and_the_place(page):
    page.get_by_label("To review").check()
    press(page, "/", *"red", "Enter")
    expect_place(page, "1 to 20 of 34", "photo 61.png")
    page.get_by_role("button", name="Next").first.click()
    expect_place(page, "21 to 34 of 34", "photo 33.png")
    press(page, "j", "j")

    page.reload()
    expect_place(page, "21 to 34 of 34", "photo 37.png")
    page.goto("about:blank")
    page.go_back()
    expect_place(page, "21 to 34 of 34", "photo 37.png")
    expect(page.locator("[name=find]")).to_have_value("red")
    expect(page.get_by_label("To review")).to_be_checked()

    page.go_back()
    expect_place(page, "1 to 20 of 34", "photo 61.png")
    page.go_back()
    expect_place(page, "1 to 20 of 70")
    expect(page.locator("[name=find]")).to_have_value("")


def test_the_keys_approve_edit_take_and_undo_and_each_change_is_saved(served, output):
    press(served, "Enter", "e")
    served.keyboard.type(" <i>é")
    press(served, "Enter", "l", "j", "2", "j", "e", *"slip", "Escape", "j", "l", "u")
    expect(served.locator("#done")).to_have_text("Undone: photo 65.png")
    assert [on_disk(output, f"photo {number}.png") for number in range(60, 66)] == [
        ("a covered ball 60", "approved"),
        ("a red ball 61 <i>é", "edited"),
        ("a small ball 62", "edited"),
        ("a toy 63", "edited"),
        ("a covered ball 64", "machine"),
        ("a red ball 65", "machine"),
    ]
    expect(card_of(served, "photo 60.png").locator(".rival q")).to_have_text("a toy 63")
    expect(served.get_by_label("Reviewed (4)")).to_be_visible()

    press(served, "e", "!", "Tab")  # leaving the box saves it
    expect(served.locator("#done")).to_have_text("Saved: photo 65.png")
    served.reload()
    expect(served.locator("article.current textarea")).to_have_value("a red ball 65!")
    expect(served.locator("article.current .state")).to_have_text("Edited")


def test_approving_a_page_of_the_list_to_review_skips_no_photo(served, output):
    served.get_by_label("To review").check()
    press(served, "/", *"covered", "Enter")
    expect_place(served, "1 to 20 of 33", "photo 60.png")
    press(served, *["Enter"] * 20)
    expect_place(served, "1 to 13 of 13", "photo 34.png")
    assert on_disk(output, "photo 32.png")[1] == "approved"


def test_a_correction_made_elsewhere_is_shown_before_it_can_be_replaced(served, output):
    press(served, "Enter")
    expect(served.locator("#done")).to_have_text("Saved: photo 60.png")
    assert on_disk(output, "photo 60.png")[1] == "approved"
    output.write_text(output.read_text("utf-8").replace("a red ball 61", "theirs"), "utf-8")
    press(served, "e", "!", "Enter")
    expect(served.locator("#alert")).to_contain_text("changed elsewhere, to “theirs”")
    assert on_disk(output, "photo 61.png")[0] == "theirs"
    press(served, "k", "Enter")
    expect(served.locator("#alert")).to_be_empty()
    assert on_disk(output, "photo 61.png") == ("a red ball 61!", "edited")


def test_typing_stays_on_the_page_when_the_server_has_stopped(browser, output):
    with serving(output) as server:
        page = browser.new_page()
        page.goto(server.address)
        expect(page.locator("article.current")).to_be_focused()
    press(page, "e", "!", "Enter")
    expect(page.locator("#alert")).to_contain_text("no longer running")
    expect(page.locator("article .state").first).to_have_text("Not saved")
    expect(page.locator("textarea").first).to_have_value("a covered ball 60!")
    page.close()


def test_a_conflict_shows_the_other_text_and_a_key_takes_it(browser, output):
    shown_rows(output)
    mailed = output.read_text("utf-8").replace("a covered ball 60", "theirs")
    correct(output, "photo 60", "ours", "edited")
    output.write_text(mailed, "utf-8")
    with serving(output) as server, opened(browser, server.address) as page:
        expect(card_of(page, "photo 60.png")).to_contain_text("changed in two places")
        press(page, "o")
        expect(page.locator("#done")).to_have_text("Saved: photo 60.png")
        expect(card_of(page, "photo 60.png")).not_to_contain_text("changed in two places")
    assert on_disk(output, "photo 60.png") == ("theirs", "edited")
