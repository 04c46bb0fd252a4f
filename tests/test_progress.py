import itertools
import logging

from rsa_caption import progress


def test_a_line_now_and_then_where_there_is_no_terminal(monkeypatch, caplog):
    clock = itertools.count(0, 20)  # each look at the clock takes twenty seconds
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    caplog.set_level(logging.INFO, "rsa_caption")
    for shown in (True, False):
        with progress.showing_progress("captioning", 50, shown) as bar:
            for _ in range(5):
                bar.update(10)
    assert caplog.messages == ["captioning: 20 of 50", "captioning: 40 of 50"]
