import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import rsa_caption
from rsa_caption.pipeline.writers import search
from tests.helpers import records
from tests.toys import drawing

SECOND_SEARCH = ["--alpha", 0.1]
PAIRS = [["red_ball_3.png", "blue_ball_3.png"], ["red_flag_3.png", "blue_flag_3.png"]]


@pytest.fixture
def evaluate(cli, trained, encoder_folder, world):
    groups = [{"id": n, "images": [str(world / i) for i in pair]} for n, pair in enumerate(PAIRS)]
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, groups)))
    data = [world / "captions.csv", "--split", "dev", "--listener", trained["char"]]
    common = ["--encoder", encoder_folder, "--cache-dir", "cache", "--device", "cpu"]
    return lambda *args: cli("evaluate", *data, *common, "--clusters", "pairs.jsonl", *args)


def accuracies(folder):
    report = rsa_caption.Report.load(folder)
    metric = f"accuracy/{report.listeners[0]}"
    return [(row.method, row.scores[metric].value) for row in report.rows]


def test_a_sweep_scores_each_setting_beside_its_baseline_and_people(evaluate, trained):
    sweep = ["--model", trained["word"], "--length-penalty", 0, "--alpha", "0,4", "--output", "out"]
    result = evaluate(*sweep, "--plot", "new/sweep.PDF")
    assert result.status == 0
    assert accuracies("out") == [
        ("literal", 50),
        ("rsa", 50),
        ("rsa", 100),
        ("first reference", 50),
    ]
    report = rsa_caption.Report.load("out")
    assert report.rows[2].captions == ["a red ball", "a blue ball", "a red flag", "a blue flag"]
    assert report.rows[2].changes["length"] == (1, None, None, 0.5)  # two clusters prove nothing
    assert len({row.signature for row in report.rows}) == 4
    assert result.out == report.to_markdown()
    assert Path("out/results.md").read_text() == report.to_markdown(all_scores=True)
    assert Path("new/sweep.PDF").read_bytes().startswith(b"%PDF")
    assert r"length\_penalty=0" in Path("out/results.tex").read_text()
    assert Image.open("out/results.png").width > 500


def test_a_sweep_resumes_and_decodes_only_what_is_new(evaluate, trained, monkeypatch):
    common, decoded, decode = (
        ["--model", trained["word"], "--output", "out"],
        [],
        search.decode_trials,
    )
    evaluate(*common, "--alpha", 1)

    def spy(speaker, features, trials, options, *more):
        decoded.append(options.alpha)
        return decode(speaker, features, trials, options)

    monkeypatch.setattr(search, "decode_trials", spy)
    assert evaluate(*common, "--alpha", 1, "--alpha", 3).status == 0
    assert decoded == [3]


def test_saved_clusters_are_a_groups_file_whose_captions_score_the_same(
    evaluate, cli, trained, encoder_folder
):
    model = ["--model", trained["word"]]
    evaluate(*model, "--clusters", "random", "--count", 3, "--size", 3, "--output", "a")
    files = ["--groups", "a/clusters.jsonl", "--output", "a/given.csv", "--cache-dir", "cache"]
    assert cli("caption", *model, *files, "--encoder", encoder_folder).status == 0
    evaluate("--clusters", "a/clusters.jsonl", "--captions", "a/given.csv", "--output", "b")
    ours, given = rsa_caption.Report.load("a").rows[1], rsa_caption.Report.load("b").rows[0]
    assert given.captions == ours.captions
    assert given.scores | {"review": ours.scores["review"]} == ours.scores


def test_evaluate_caption_and_explain_agree_where_the_second_search_changes_a_caption(
    evaluate, cli, model_flags, world
):
    """At this alpha both balls are first just "a ball", and both flags "a flag"."""
    photos = [str(world / f"{c}_{s}_3.png") for c in ("red", "blue") for s in ("ball", "flag")]
    Path("four.jsonl").write_text(json.dumps({"id": 1, "images": photos}))
    flags = [*model_flags, *SECOND_SEARCH]
    given = records(cli("caption", "--groups", "four.jsonl", *flags, "--format", "jsonl").out)
    evaluate(*flags, "--clusters", "four.jsonl", "--output", "all")
    more = ["--output", "alone", "--search-only", "--all-scores"]
    alone = evaluate(*flags, "--clusters", "four.jsonl", *more)
    whole, searched = (rsa_caption.Report.load(name).rows[1].captions for name in ("all", "alone"))
    assert whole == [record["caption"] for record in given]
    assert whole != searched
    assert alone.out.count("search_only=True") == 4  # in two labels, and in their signatures
    changed = next(n for n in range(4) if whole[n] != searched[n])
    explained = cli("explain", *photos, "--target", photos[changed], *flags)
    assert f"caption  {whole[changed]}\n" in explained.out


def test_the_notes_name_a_models_defaults_that_no_flag_changed(evaluate, trained):
    def notes(*flags):
        return " ".join(evaluate("--model", trained["word"], *flags).out.split())

    assert "for every method but literal: alpha=4 lexicon_weight=1." in notes()
    assert "for every method but literal: alpha=4." in notes("--lexicon-weight", 0)
    assert "Defaults" not in notes("--method", "literal")


def test_any_method_can_be_the_baseline(evaluate, trained):
    flags = ["--model", trained["word"], "--length-penalty", 0, "--output", "out"]
    result = evaluate(*flags, "--method", "literal", "--baseline", "rsa")
    assert "gain on rsa" in " ".join(result.out.split())
    baseline, literal, _ = rsa_caption.Report.load("out").rows
    assert (baseline.method, baseline.changes, literal.method) == ("rsa", {}, "literal")
    assert literal.changes[f"accuracy/{trained['char']}"].value == -50


def test_coco_results_from_another_tool(evaluate):
    names = [Path(name).stem for pair in PAIRS for name in pair]
    results = [{"image_id": n, "caption": "A {} {}.".format(*n.split("_"))} for n in names]
    Path("a|b.json").write_text(json.dumps(results))
    assert r"| a\|b.json " in evaluate("--captions", "a|b.json", "--output", "out").out
    assert accuracies("out")[0] == ("given", 100)
    Path("few.json").write_text(json.dumps(results[1:]))
    assert "no caption for red_ball_3.png" in evaluate("--captions", "few.json").err


def test_a_model_does_not_judge_what_it_wrote_or_guided_under_any_name(evaluate, trained):
    shutil.copy(trained["char"], "copy.safetensors")
    guided = ["--model", trained["word"], "--method", "beam-rerank", "--guide", "copy.safetensors"]
    for args in (["--model", "copy.safetensors"], guided):
        assert "would flatter" in evaluate(*args).err
        assert "judged_by_guide=True" in evaluate(*args, "--allow-guide-as-judge").out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--alpha", "1,x"], "--alpha takes numbers"),
        (["--alpha", "1,-2"], "alpha must be"),
        (["--clusters", "ts3"], "clusters must be one of"),
        (["--clusters", "ts2"], "size must be a whole number from 2 to 4"),
        (["--split", "test"], "0 captioned image(s)"),
        (["--split", "train"], "is not an image of captions.csv:train"),
        (["--captions", "o/results.json", "--output", "o"], "would replace o/results.json"),
        (["--plot", "sweep.gif"], "--plot must end in"),
        (["--guide", "char"], "a guide needs the method"),
    ],
)
def test_bad_input_gets_one_line(evaluate, trained, args, message):
    result = evaluate("--model", trained["word"], *args)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err


def test_from_python_with_namesake_methods_links_and_changing_photos(
    trained, encoder_folder, tmp_path, caplog
):
    def weighted(weight):
        return lambda step, options: weight * step.target_s0

    def run(**more):
        common = {"models": [trained["word"]], "encoder": encoder_folder, "device": "cpu"}
        common |= {"count": 1, "size": 2, "listeners": [], "output": tmp_path / "out"}
        return rsa_caption.evaluate(tmp_path / "c.csv", **common, **more)

    for name, colour in (("a", "red"), ("b", "blue")):
        drawing(colour, "ball").save(tmp_path / colour, "PNG")
        (tmp_path / f"{name}.png").symlink_to(tmp_path / colour)
    (tmp_path / "c.csv").write_text("image,caption\na.png,a ball\nb.png,a ball\nc.png,a ball")
    report = run(settings=[{}, {"method": weighted(1)}, {"method": weighted(2)}])
    assert [row.method for row in report.rows[1:4]] == ["rsa", "<lambda>", "<lambda>#2"]
    assert sorted(report.targets) == ["a.png", "b.png"]
    assert "skipped 1 missing image(s)" in caplog.text
    assert "flag" not in " ".join(report.rows[1].captions)
    drawing("blue", "flag").save(tmp_path / "blue", "PNG")
    assert "flag" in " ".join(run().rows[1].captions)
