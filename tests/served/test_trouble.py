"""Servers that differ from OpenAI's, fail, or die; and runs that are killed."""

import _thread
import io
import itertools
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

import rsa_caption
from rsa_caption import InputError
from rsa_caption.pipeline.writers import candidates
from rsa_caption.speakers.served import connection
from tests.helpers import records
from tests.served.stand_ins import COLOURS, DROP, TRICKLE, balls, choice, error, usual

ROOT = Path(__file__).parents[2]
RIGHT = [f"A {colour} ball." for colour in sorted(COLOURS)]
REQUESTS = (
    2 * len(COLOURS) + 2
)  # of an untroubled run, in which the green ball is asked about again


def texts(run):
    return [record.get("caption") or record["error"] for record in records(run.out)]


def paid_twice(server):
    counts = Counter(json.dumps(each.body, sort_keys=True) for each in server.answered)
    return sum(counts.values()) - len(counts)


def test_the_run_reports_its_requests_and_tokens_and_a_rerun_makes_none(serve, caption):
    server = serve()
    first = caption(server.url)
    assert (first.status, texts(first), len(server.requests)) == (0, RIGHT, REQUESTS)
    assert "18 request(s), with 1,800 prompt and 315 reply tokens" in first.err
    assert caption(server.url).out == first.out
    other_settings = caption(server.url, "--alpha", 5, "--output", "out.jsonl")
    assert "0 request(s), with 0 prompt and 0 reply tokens; 18 answer(s)" in other_settings.err
    assert len(server.requests) == REQUESTS


def test_an_output_holds_its_replies_when_the_cache_and_the_server_have_moved(serve, caption):
    first, second = serve(), serve()
    caption(first.url, "--output", "out.jsonl")
    for cache in ("another", "yet another"):  # the journal is compacted after each
        assert caption(second.url, "--output", "out.jsonl", cache=cache).status == 0
    assert second.requests == []
    caption(second.url)  # in the cache, one name on two servers is two models
    assert len(second.requests) == REQUESTS


def test_a_damaged_or_unwritable_cache_costs_requests_and_not_the_run(serve, caption):
    server = serve()
    caption(server.url)
    entries = [path for path in Path("cache/answers-v1").rglob("*") if path.is_file()]
    for path, damage in zip(entries, [b"", b"\xff\0", b"[]", b'{"replies": 1}'], strict=False):
        path.write_bytes(damage)
    assert (texts(caption(server.url)), len(server.requests)) == (RIGHT, REQUESTS + 4)
    shutil.rmtree("cache/answers-v1")
    Path("cache/answers-v1").write_text("a file")
    assert texts(caption(server.url)) == RIGHT


def test_answers_that_this_format_stored_are_still_found(serve, cli):
    shutil.copytree(ROOT / "tests/frozen/served-v1", ".", dirs_exist_ok=True)
    server = serve()
    flags = ["--server", server.url, "--model", "big", "--cache-dir", "cache"]
    flags += ["--allow-repeats"]  # as the sample was written
    for name in ("out.jsonl", "out.jsonl.rows"):  # as if the run was killed before any caption
        Path(name).unlink(missing_ok=True)
    run = cli("caption", "red.png", "green.png", *flags, "--output", "out.jsonl")
    found = [record["caption"] for record in records(Path("out.jsonl").read_text())]
    assert (run.status, found, server.requests) == (0, ["A red ball.", "A green ball."], [])


def test_a_slow_limited_dropping_and_dying_server_gives_the_untroubled_output(serve, caption):
    caption(serve().url, "--output", "calm.jsonl", cache="calm")
    numbers = itertools.count(1)
    dropped = set()

    def trouble(request):
        number = next(numbers)
        time.sleep(0.01 * (number % 3))
        if number == 14:
            server.stop()
        if number % 5 == 0:
            return error(429, Retry_After="0.02")
        if number % 3 == 0 and request.colours not in dropped:
            dropped.add(request.colours)
            return DROP if number % 2 else error(503)
        return None

    server = serve(trouble=trouble)
    stopped = caption(server.url, "--output", "out.jsonl", "--concurrency", 3)
    assert stopped.status == 2
    assert "error: cannot reach the server at http://127.0.0.1:" in stopped.err.splitlines()[-1]
    assert 0 < len(server.answered) < REQUESTS
    server.start()
    assert caption(server.url, "--output", "out.jsonl").status == 0
    assert Path("out.jsonl").read_text() == Path("calm.jsonl").read_text()
    assert (len(server.answered), paid_twice(server)) == (REQUESTS, 0)


KILLED = """
from rsa_caption.cli import main
from rsa_caption.pipeline import captioner
from tests.served.stand_ins import Checker

captioner.load_listener = lambda *args: Checker()
main()
"""


def test_no_single_reply_is_paid_for_twice_after_a_kill(serve, caption, monkeypatch):
    def trouble(request):
        if len(server.requests) == 6:  # of the third photo, which has had its greedy reply
            process.kill()
            return DROP
        return None

    server = serve(trouble=trouble)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    flags = ["--server", server.url, "--model", "big", "--cache-dir", "lost", "--concurrency", "1"]
    command = [sys.executable, "-c", KILLED, "caption", "photos", *flags, "--output", "out.jsonl"]
    process = subprocess.Popen([*command, "--device", "cpu"])
    assert process.wait(timeout=300) != 0
    assert len(server.answered) == 5
    assert caption(server.url, "--output", "out.jsonl").status == 0
    assert [record["caption"] for record in records(Path("out.jsonl").read_text())] == RIGHT
    assert (len(server.answered), paid_twice(server)) == (REQUESTS, 0)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (error(400, "the image is odd"), "the server answered 400: the image is odd"),
        (error(500, "out of\nmemory"), "the server answered 500: out of memory"),
        (error(403, "flagged by moderation"), "the server answered 403"),
        (error(429), "the server answered 429"),
        (DROP, "the connection broke"),
        ((200, "<html>", {}), "no chat completion: <html>"),
        ((200, {"error": {"message": "upstream"}}, {}), "no chat completion: upstream"),
        ((200, {"choices": [choice("A ye", "abort")]}, {}), "no chat completion"),
        ((200, {"choices": []}, {}), "replies were empty"),
        ((200, {"choices": [choice(None)]}, {}), "replies were empty"),
        ((200, {"choices": [choice(None, refusal="No.")]}, {}), "refused"),
        ((200, {"choices": [{"finish_reason": "content_filter: OTHER"}]}, {}), "refused"),
        ((200, {"choices": [choice("A", "content_filter")]}, {}), "refused"),
        ((200, {"choices": [choice("I'm sorry, I can't help with that.")]}, {}), "refused"),
        ((200, {"choices": [choice("<think>So", "length")]}, {}), "still reasoning"),
    ],
)
def test_a_photo_that_fails_stops_no_other_and_is_asked_about_again(
    serve, caption, response, cause
):
    server = serve(trouble=lambda request: request.colours[0] == "yellow" and response)
    run = caption(server.url, "--output", "out.jsonl")
    *others, failed = records(Path("out.jsonl").read_text())
    assert (run.status, [record["caption"] for record in others]) == (1, RIGHT[:-1])
    assert failed["error"].startswith("no caption for photos/yellow.png: ")
    assert cause in failed["error"]
    assert f"{len(server.requests)} request(s)" in run.err

    server.trouble = None
    server.requests.clear()
    assert caption(server.url, "--output", "out.jsonl").status == 0
    assert [record["caption"] for record in records(Path("out.jsonl").read_text())] == RIGHT
    assert [each.colours for each in server.requests] == [("yellow",)] * 2


def test_in_python_a_photo_that_fails_is_an_error(serve):
    server = serve(trouble=lambda request: request.colours == ("blue",) and error(400, "odd"))
    with pytest.raises(InputError, match="no caption for image 1: the server answered 400: odd"):
        rsa_caption.load("big", server=server.url).caption(balls("red", "blue"))


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (error(401), "--api-key-env"),
        ((400, [{"error": {"message": "API key not valid. Pass another."}}], {}), "not valid"),
        (error(400, "Your credit balance is too low"), "400: Your credit balance"),
        (error(404, "model 'big' not found"), "404: model 'big' not found"),
        (error(429, Retry_After="86400"), "a wait of 86,400 s"),
        ((429, {"error": {"message": "pay", "code": "insufficient_quota"}}, {}), "429: pay"),
    ],
)
def test_a_failure_that_no_photo_would_escape_ends_the_run_at_once(serve, caption, response, cause):
    server = serve(trouble=lambda request: response)
    run = caption(server.url, "--concurrency", 1)
    assert (run.status, len(server.requests), run.err.count("\n")) == (2, 1, 1)
    assert cause in run.err


@pytest.mark.parametrize("status", [400, 502])
def test_a_server_that_fails_from_the_start_ends_the_run_after_a_few_photos(serve, caption, status):
    server = serve(trouble=lambda request: error(status, "for a reason of its own"))
    run = caption(server.url, "--concurrency", 1)
    assert (run.status, len({each.colours for each in server.requests})) == (2, 4)
    assert f"{len(server.requests)} request(s)" in run.err
    assert "keeps failing" in run.err


def test_a_server_that_starts_to_fail_ends_the_run(serve, caption, monkeypatch):
    monkeypatch.setattr(candidates, "FAILURES_IN_A_ROW", 4)
    server = serve(trouble=lambda request: len(server.answered) >= 8 and error(502))
    run = caption(server.url, "--concurrency", 1)
    assert (run.status, "keeps failing" in run.err) == (2, True)
    assert f"{len(server.requests)} request(s)" in run.err


def test_overwrite_asks_again_and_a_rejection_is_never_stored(serve, caption):
    server = serve(trouble=lambda request: len(request.colours) > 1 and error(400, "not now"))
    assert "A green ball." not in texts(caption(server.url))
    server.trouble = None
    assert texts(caption(server.url)) == RIGHT
    server.say = lambda request, number: f"A new {request.colours[0]} ball."
    for flags in (["--overwrite"], []):
        assert caption(server.url, "--output", "out.jsonl", *flags).status == 0
        assert Path("out.jsonl").read_text().count('"caption": "A new') == len(COLOURS)
    assert caption(server.url).out.count('"caption": "A new') == len(COLOURS)


def test_the_time_out_bounds_a_reply_that_trickles(serve, caption, monkeypatch):
    monkeypatch.setattr(connection, "RETRIES", 0)
    server = serve(trouble=lambda request: request.colours[0] == "yellow" and TRICKLE)
    assert "no reply within 2 s" in texts(caption(server.url, "--timeout", 2))[-1]


def test_a_limit_that_is_reached_with_status_400_is_raised(serve, caption):
    message = "Could not finish the message because max_tokens or model output limit was reached"
    server = serve(trouble=lambda r: r.body["max_tokens"] < 1_000 and error(400, message))
    assert texts(caption(server.url)) == RIGHT


def test_two_pictures_are_labelled_and_of_different_sizes(serve, caption):
    server = serve()
    caption(server.url)
    request = next(each for each in server.requests if len(each.colours) == 2)
    assert [part["type"] for part in request.parts] == [*["text", "image_url"] * 2, "text"]
    assert len({Image.open(io.BytesIO(file)).size for file in request.files}) == 2


def test_a_request_that_takes_too_long_is_given_up_and_made_again(serve, caption):
    released = threading.Event()

    def trouble(request):
        return len(server.requests) == 1 and released.wait(60) and DROP

    server = serve(trouble=trouble)
    run = caption(server.url, "--timeout", 0.5, "--concurrency", 1)
    released.set()
    assert texts(run) == RIGHT
    assert server.requests[1].body == server.requests[0].body


@pytest.mark.parametrize("concurrency", [1, 3])
def test_ctrl_c_waits_for_no_request_even_where_it_cannot_interrupt_a_wait(serve, concurrency):
    """As on Windows, `interrupt_main` only leaves a note for when Python code next runs."""
    numbers = itertools.count()
    released = threading.Event()

    def trouble(request):
        if next(numbers) == concurrency - 1:
            _thread.interrupt_main()
        released.wait(10)

    server = serve(trouble=trouble)
    captioner = rsa_caption.load("big", server=server.url, concurrency=concurrency)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        with pytest.raises(KeyboardInterrupt):
            captioner.caption(balls(*COLOURS))
        assert server.answered == []
    finally:
        released.set()
        signal.signal(signal.SIGINT, handler)


def test_retry_after_is_waited_for(serve, caption):
    server = serve(trouble=lambda r: len(server.requests) == 1 and error(429, Retry_After="0.4"))
    assert texts(caption(server.url, "--concurrency", 1)) == RIGHT
    assert server.requests[1].time - server.requests[0].time >= 0.4


def test_a_rate_limit_is_waited_out_for_as_long_as_other_requests_pass(serve, caption, monkeypatch):
    monkeypatch.setattr(connection, "RETRIES", 1)
    passed = threading.Semaphore(0)
    refusals = itertools.count()

    def trouble(request):
        if request.colours != server.requests[0].colours:
            passed.acquire(timeout=10) if len(server.answered) < 6 else None
            return None
        if next(refusals) >= 3:
            passed.release(10)
            return None
        enough = len(server.answered) + 2  # so the client has had the first of them
        passed.release(2)
        for _ in range(10_000):
            if len(server.answered) >= enough:
                break
            time.sleep(0.001)
        return error(429)

    server = serve(trouble=trouble)
    assert texts(caption(server.url, "--concurrency", 2)) == RIGHT


def test_requests_run_side_by_side_up_to_the_limit(serve, caption):
    together = threading.Barrier(3, timeout=30)
    numbers = itertools.count()

    def trouble(request):
        if next(numbers) < 3:
            together.wait()
        time.sleep(0.005)

    server = serve(trouble=trouble)
    assert (texts(caption(server.url, "--concurrency", 3)), server.most_at_once) == (RIGHT, 3)


def test_a_server_that_ignores_n_is_asked_for_each_sample(serve, caption):
    server = serve(takes_n=False)
    assert texts(caption(server.url)) == RIGHT
    seeds = [each.body.get("seed") for each in server.requests if each.colours == ("red",)]
    assert seeds == [None, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("field", "status", "message"),
    [
        ("n", 500, "Only one completion choice is allowed"),
        ("n", 400, "n_cmpl cannot be greater than the number of slots, please increase -np"),
        ("n", 400, "'n' : number must be at most 1"),
        ("response_format", 400, "This response_format type is unavailable now"),
        ("reasoning_effort", 400, "Unsupported value: 'reasoning_effort' does not support 'none'"),
        ("chat_template_kwargs", 400, "Unrecognized request argument: chat_template_kwargs"),
        ("chat_template_kwargs", 422, "Extra inputs are not permitted"),
        ("top_p", 400, "`temperature` and `top_p` cannot both be specified for this model."),
        ("seed", 400, 'Unknown name "seed": Cannot find field.'),
        ("temperature", 400, "Unsupported value: 'temperature' does not support 0"),
        ("max_tokens", 400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
    ],
)
def test_a_field_that_the_server_rejects_is_left_out_from_then_on(
    serve, caption, field, status, message
):
    server = serve(trouble=lambda request: field in request.body and error(status, message))
    assert texts(caption(server.url, "--concurrency", 1)) == RIGHT
    assert len(server.requests) == len(server.answered) + 1
    last = server.requests[-1].body
    assert last.get("max_tokens", last.get("max_completion_tokens")) == 60


@pytest.mark.parametrize(
    "thinking",
    [
        choice(None, "length", reasoning_content="It may be a cyan"),
        choice("<think>It may be a cyan", "length"),
        choice("Thinking Process:\n\n1. It is a cyan ball.\n2. Say", "length"),
        choice("A bright", "length"),
        choice("Okay, so it may be a cyan ball. Or a", "length"),
    ],
)
def test_a_model_that_reasons_first_is_given_room_to(serve, caption, thinking):
    def say(request, number):
        if request.body["max_tokens"] < 1_000:
            return thinking
        return f"It may be a cyan ball.</think>\n\n{usual(request, number)}"

    assert texts(caption(serve(say).url)) == RIGHT


def test_an_empty_greedy_reply_is_made_up_for_by_a_sample(serve, caption):
    server = serve(lambda request, number: usual(request, number) if number else "")
    assert texts(caption(server.url)) == RIGHT
    assert set(texts(caption(server.url, "--method", "literal"))) == {"The image shows a ball."}
    assert len(server.requests) == REQUESTS
