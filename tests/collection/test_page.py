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
from rsa_caption.collection.page.items import mark_differences
from tests.collection.browsing import (
    HOSTILE,
    REGION,
    on_disk,
    records_on_disk,
    serving,
    write_output,
)
from tests.reviewer import correct, shown_rows

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PHONE = {"width": 360, "height": 700}
sentences = st.lists(st.sampled_from("abcd"), min_size=1).map(" ".join)
expect.set_options(timeout=20_000)


@given(sentences, sentences)
def test_runs_spell_the_caption_and_the_other_has_the_unmarked_words_in_order(text, other):
    runs = mark_differences(text, other)
    assert " ".join(runs).split() == text.split()
    others_words = iter(other.split())
    assert all(word in others_words for word in " ".join(runs[::2]).split())
    assert not any(mark_differences(text, f"{text.upper()}.")[1::2])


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
    save_page(path, records, places, {"prefix": HOSTILE, "max_characters": 20})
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


@pytest.fixture
def page(browser, report):
    with opened(browser, report.as_uri()) as page:
        yield page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def wait_for_saves(page):
    expect(page.locator("#items")).to_have_attribute("aria-busy", "false")


def expect_place(page, status, image=None):
    wait_for_saves(page)
    expect(page.locator("#status")).to_have_text(status)
    if image:
        expect(page.locator("article.current h2")).to_have_text(image)
        expect(page.locator("article.current .field")).to_be_in_viewport()


def close_dialog(page):
    press(page, "Escape")
    page.wait_for_function("() => !history.state")


def turn_on_letter_keys(page):
    page.get_by_role("button", name="Help").click()
    page.get_by_label("Letter keys").check()
    close_dialog(page)
    page.locator("article.current").focus()


def card_of(page, image):
    return page.get_by_role("article", name=image, exact=True)


def filter_of(page, label):
    return page.locator("#controls").get_by_label(label)


def decided(page, output):
    """The caption and the status of each photo on which the test has decided, by its number."""
    wait_for_saves(page)
    records = records_on_disk(output)
    del records["photo 66.png"]  # it was approved from the start
    return {
        image.removeprefix("photo ").removesuffix(".png"): (record["caption"], record["status"])
        for image, record in records.items()
        if record.get("status", "machine") != "machine" or "bulk edit" in record.get("review", ())
    }


def test_a_phone_shows_reasons_chances_and_rivals_with_users_text_as_text(page):
    order = [name.removesuffix(".png")[-2:] for name in page.locator("main h2").all_text_contents()]
    assert order[:15] == [*map(str, range(60, 70)), "es", "41", "42", "40", " 0"]
    warnings = page.locator(".notes .warning").all_text_contents()
    telling = ["a copy", "same text", "also fits", "truncated", "unsure", "name or writing"]
    telling += ["was replaced", "row in your table", "no longer listed", "A later reason."]
    telling += ["unreadable", "probably false"]
    assert [words in text for words, text in zip(telling, warnings, strict=True)] == [True] * 12
    unlikely = card_of(page, "photo 41.png")
    expect(unlikely).to_contain_text("20% chance that it is true")
    expect(unlikely.locator(".text mark")).to_have_text(["red"])  # "4" is no word of it
    expect(unlikely.locator(".count")).to_have_text("13 of 20 characters")

    card = card_of(page, "photo 0.png")
    assert card.locator(".text").text_content() == HOSTILE
    expect(card.locator(".cautions")).to_have_text(
        f"{len(HOSTILE) - 20} characters over the limit."
    )
    assert card.locator(".choices mark").first.text_content() == "<b>"
    assert card_of(page, "photo 67.png").locator(".rival q").text_content() == HOSTILE
    assert page.title() == "page.html · rsa-caption"
    assert page.locator(".texts b, main script, img[src=x]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_an_enlarged_photo_zooms_and_back_closes_it(page):
    card_of(page, REGION).locator("figure button").first.click()
    large = page.locator("#stage img")
    expect(large).to_have_js_property("width", PHONE["width"])
    shot = Image.open(io.BytesIO(large.screenshot())).convert("RGB")
    assert shot.getpixel((20, shot.height // 2)) == pytest.approx((0, 0, 255), abs=10)
    large.click(position={"x": 300, "y": 90})
    expect(large).to_have_js_property("width", 4 * PHONE["width"])
    assert large.bounding_box()["x"] + 4 * 300 == pytest.approx(300, abs=4)  # that point stays
    press(page, "-", "-", "ArrowRight")
    expect(page.locator("#enlarged-name")).to_have_text("Look-alike: photo 4.png")  # the rival
    page.go_back()
    expect(large).to_be_hidden()
    expect_place(page, "1 to 20 of 70")

    card_of(page, REGION).get_by_role("link").click()
    expect_place(page, "1 to 20 of 70", "photo 4.png")
    page.go_back()
    expect_place(page, "1 to 20 of 70", REGION)
    expect(page.locator("#progress")).to_be_in_viewport()


def test_a_zoom_fetches_every_pixel_of_a_large_photo(served, tmp_path):
    Image.new("RGB", (3_000, 30), "red").save(tmp_path / "photo 60.png")
    press(served, "Space", "+", "+", "+")
    large = served.locator("#stage img")
    expect(large).to_have_js_property("naturalWidth", 3_000)
    expect(large).to_have_js_property("width", 8 * PHONE["width"])


def test_search_takes_the_starts_of_a_cards_words_and_the_filters_combine(page):
    found = {
        "red": 34,  # not those that are "covered"
        "BALL 33 red": 1,
        "ete robe": 1,
        "strasse": 1,
        "ドレス": 1,
        "small 12": 1,  # of a literal caption
        "unread": 1,  # of an error
        "not distinct": 3,
        "s-44": 1,
        "all": 0,
    }
    for query, count in found.items():
        page.locator("[name=find]").fill(query)
        expect_place(page, f"1 to {min(count, 20)} of {count}" if count else "No photo matches")
    page.locator("[name=find]").fill("red")
    counts = page.locator("fieldset span")  # all, to review, reviewed, and then the four others
    expect(counts).to_have_text(["34", "34", "0", "6", "1", "0", "0"])
    filter_of(page, "Doubtful").check()
    expect_place(page, "1 to 6 of 6")
    filter_of(page, "Not distinct").check()
    expect_place(page, "1 to 1 of 1", "photo 61.png")
    filter_of(page, "Reviewed").check()
    expect_place(page, "No photo matches")
    expect(counts).to_have_text(["1", "1", "0", "0", "0", "0", "0"])


def test_reload_and_back_keep_the_filter_the_search_and_the_place(page):
    filter_of(page, "To review").check()
    press(page, "Control+f", *"red", "Enter")
    expect_place(page, "1 to 20 of 34", "photo 61.png")
    page.get_by_role("button", name="Next").click()
    expect_place(page, "21 to 34 of 34", "photo 31.png")
    press(page, "ArrowDown", "ArrowDown")

    page.reload()
    expect_place(page, "21 to 34 of 34", "photo 35.png")
    page.goto("about:blank")
    page.go_back()
    expect_place(page, "21 to 34 of 34", "photo 35.png")
    expect(page.locator("[name=find]")).to_have_value("red")
    expect(filter_of(page, "To review")).to_be_checked()

    page.go_back()
    expect_place(page, "1 to 20 of 34")
    page.go_back()
    expect_place(page, "1 to 20 of 70")
    expect(page.locator("[name=find]")).to_have_value("")


def test_no_slip_changes_a_text_that_was_not_read(served, output):
    served.keyboard.type("black1red")  # as if the card were the box
    expect(served.locator("#done")).to_contain_text("press Tab")
    card_of(served, "photo 60.png").get_by_role("button", name="Approve").click()
    expect_place(served, "1 to 20 of 70", "photo 61.png")
    # This click leaves the buttons of the next card exactly where these are.
    card_of(served, "photo 61.png").get_by_role("button", name="Approve").dblclick()
    expect_place(served, "1 to 20 of 70", "photo 62.png")
    assert decided(served, output).keys() == {"60", "61"}

    card_of(served, "notes.png").evaluate("card => card.scrollIntoView()")
    served.keyboard.type("black")  # here there is no text to spoil
    expect(served.get_by_label("Text for notes.png")).to_have_value("black")
    press(served, "Escape")

    turn_on_letter_keys(served)
    filter_of(served, "To review").check()
    card_of(served, "photo 3.png").evaluate("card => card.scrollIntoView()")
    press(served, "1")
    assert decided(served, output)["3"] == ("a round thing 3", "edited")
    assert decided(served, output).keys() == {"60", "61", "3"}

    press(served, "/")
    expect(served.locator("[name=find]")).to_be_in_viewport()
    card_of(served, "photo 4.png").evaluate("card => card.scrollIntoView()")
    expect(served.locator("article.current h2")).to_have_text("photo 4.png")
    served.reload()
    expect_place(served, "1 to 20 of 67", "photo 4.png")


def test_the_keys_decide_and_undo_and_each_change_is_saved(served, output):
    turn_on_letter_keys(served)
    press(served, "Enter", "e")
    served.keyboard.type(" <i>é")
    expect(served.locator("article.current .count")).to_have_text("18 characters")
    press(served, "Enter", "x", "2", "j", "e", *"slip", "Escape", "d", "l", "u")
    expect(served.locator("#done")).to_have_text("Undone. Edited: photo 65.png")
    assert decided(served, output) == {
        "60": ("a covered ball 60", "approved"),
        "61": ("a red ball 61 <i>é", "edited"),
        "62": ("a covered ball 62", "rejected"),
        "63": ("a toy 63", "edited"),
        "64": ("", "edited"),
    }
    assert records_on_disk(output)["photo 64.png"]["decorative"] is True
    expect(card_of(served, "photo 60.png").locator(".rival q")).to_have_text("a toy 63")
    expect(served.locator("#progress")).to_have_text("5 of 70 reviewed")

    replaced = card_of(served, "photo 66.png")
    press(served, "j", "Enter")
    expect(replaced.locator(".state, .warning")).to_have_text(["Approved"])
    press(served, "Control+z")
    expect(replaced.locator(".state, .warning")).to_contain_text(["Review again", "was replaced"])
    assert records_on_disk(output)["photo 66.png"]["review"] == ["photo replaced"]

    card_of(served, "notes.png").focus()
    press(served, "Enter")  # there is nothing to approve, so this opens the box
    served.keyboard.type("A toy 63")
    expect(served.locator("article.current .cautions")).to_have_text(
        "photo 63.png has the same text."
    )
    press(served, "Enter", "e", "!", "Tab")  # leaving the box saves it
    wait_for_saves(served)
    expect(card_of(served, "photo 41.png").locator(".facts *, .text mark, .warning")).to_have_count(
        0
    )
    assert "chance_true" not in records_on_disk(output)["photo 41.png"]
    served.reload()
    expect(served.locator("article.current textarea")).to_have_value("a red ball 41!")
    expect(served.locator("article.current .state")).to_have_text("Edited")
    assert on_disk(output, "notes.png") == ("A toy 63", "edited")


def test_approving_the_list_to_review_skips_no_photo_and_shifts_no_page(served, output):
    filter_of(served, "To review").check()
    press(served, "Control+f", *"covered", "Enter", *["Enter"] * 5)
    wait_for_saves(served)
    served.get_by_role("button", name="Next").click()
    expect_place(served, "21 to 33 of 33", "photo 30.png")
    press(served, *["Enter"] * 13)  # and then it goes back for those that were passed over
    expect_place(served, "1 to 20 of 33", "photo 42.png")
    assert len(decided(served, output)) == 5 + 13 - 1


def test_replace_changes_the_listed_texts_and_one_undo_takes_it_back(served, output):
    before = records_on_disk(output)
    press(served, "ArrowDown", "Enter")
    filter_of(served, "Doubtful").check()
    served.get_by_role("button", name="Replace").click()
    served.get_by_label("Find this").fill("RED")  # "covered" holds it too
    served.get_by_label("Replace with").fill("$& pink")
    served.get_by_role("button", name="Replace in 6 texts").click()
    expect(served.locator("#done")).to_have_text("Replaced “RED” in 6 texts")
    statuses = dict.fromkeys(["41", "63", "65", "67", "69"], "machine") | {"61": "edited"}
    assert decided(served, output) == {n: (f"a $& pink ball {n}", statuses[n]) for n in statuses}
    expect(served.locator("#progress")).to_have_text("1 of 70 reviewed")  # the others are unread
    expect(card_of(served, "photo 67.png")).to_contain_text("row in your table changed")

    press(served, "Control+z", "Control+z")
    expect(served.locator("#done")).to_have_text("Undone. Approved: photo 61.png")
    assert decided(served, output) == {}
    for image, record in records_on_disk(output).items():
        assert record | {"row_revision": ""} == before[image] | {"row_revision": ""}


def test_a_correction_made_elsewhere_is_shown_before_it_can_be_replaced(served, output):
    press(served, "Enter")
    assert decided(served, output).keys() == {"60"}
    output.write_text(output.read_text("utf-8").replace("a red ball 6", "theirs "), "utf-8")
    press(served, "Tab", "End", "!", "Enter")
    expect(served.locator("#alert")).to_contain_text("changed elsewhere, to “theirs 1”")
    assert on_disk(output, "photo 61.png")[0] == "theirs 1"
    press(served, "ArrowUp", "Enter")
    assert decided(served, output)["61"] == ("a red ball 61!", "edited")
    expect(served.locator("#alert")).to_be_empty()

    served.evaluate("dispatchEvent(new Event('focus'))")  # the user comes back from a spreadsheet
    expect(served.get_by_label("Text for photo 63.png")).to_have_value("theirs 3")


def test_a_conflicts_other_text_is_taken_and_typing_outlasts_the_server(browser, output):
    shown_rows(output)
    mailed = output.read_text("utf-8").replace("a covered ball 60", "theirs")
    correct(output, "photo 60", "ours", "edited")
    output.write_text(mailed, "utf-8")
    with serving(output) as server:
        page = browser.new_page()
        page.goto(server.address)
        card = card_of(page, "photo 60.png")
        expect(card).to_contain_text("changed in two places")
        card.get_by_role("button", name="Take The other text").click()
        expect(card.locator(".state")).to_have_text("Edited")
        expect(card).not_to_contain_text("changed in two places")
    assert on_disk(output, "photo 60.png") == ("theirs", "edited")

    press(page, "Tab", "End", "!", "Enter")
    expect(page.locator("#alert")).to_contain_text("no longer running")
    expect(card.locator(".state")).to_have_text("Not saved")
    expect(card.locator("textarea")).to_have_value("theirs!")
    press(page, "ArrowUp", "Escape")
    expect(page.locator("#alert")).to_be_empty()
    expect(card.locator("textarea")).to_have_value("theirs")
    page.close()
