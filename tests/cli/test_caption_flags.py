"""Flags of `caption` that change the search, tried through the command."""

from dataclasses import replace
from pathlib import Path

import pytest

from rsa_caption.collection.output import Output
from rsa_caption.speakers.checkpoint import load_checkpoint, save_checkpoint
from tests.helpers import records


@pytest.fixture
def texts(caption):
    """The captions of the red ball and the blue one."""

    def run(*flags):
        result = caption("photos/red ball.png", "photos/blue ball.png", "--format", "jsonl", *flags)
        assert result.status == 0, result.err
        return [record["caption"] for record in records(result.out)]

    return run


def test_max_characters_shortens_only_what_is_too_long(texts):
    prefix = ["--prefix", "a a a a a a a"]
    free = texts(*prefix)
    longest = max(map(len, free))
    assert longest > 20
    assert texts(*prefix, "--max-characters", longest) == free
    short = texts(*prefix, "--max-characters", 20)
    assert all(len(text) <= 20 and text.startswith("a a a a a a a") for text in short), short


def test_exact_turns_the_approximations_off(caption, trained):
    model = load_checkpoint(trained["word"])
    save_checkpoint(replace(model, options=replace(model.options, drop_below=0.1)), Path("model"))

    def settings(output, *flags):
        caption("photos", "--model", "model", "--output", output, *flags)
        assert records(Path(output).read_text())[2]["caption"] == "a red ball"
        with Output(Path(output)) as opened:
            return opened.last_run.settings

    assert settings("quick")["drop_below"] == 0.1
    assert settings("exact", "--exact")["drop_below"] == 0
    assert "different exact" in caption("photos", "--model", "model", "--output", "exact").err


def test_the_guide_chooses_among_the_speakers_captions(texts, cli, write_config, world, trained):
    """A guide that learnt the two colours' names the wrong way round steers away from the truth."""
    table = (world / "captions.csv").read_text()
    table = table.replace("A red", "A *").replace("A blue", "A red").replace("A *", "A blue")
    Path("swapped.csv").write_text(table)
    config = write_config(Path("c.toml"))
    data = f"path = 'swapped.csv'\nimages = '{world}'"
    config.write_text(config.read_text().replace(f"path = '{world}/captions.csv'", data))
    cli("train", config, "--output", "wrong", "--cache-dir", "cache", "--device", "cpu")

    rerank = ["--target", "photos/blue ball.png", "--method", "beam-rerank", "--guide"]
    assert texts(*rerank, trained["char"]) == ["a blue ball"]
    assert texts(*rerank, "wrong") != ["a blue ball"]
