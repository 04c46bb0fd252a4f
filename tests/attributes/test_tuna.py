import json
import logging
import random
from collections import Counter
from dataclasses import replace

import pytest
from scipy.stats import norm

from rsa_caption import InputError
from rsa_caption.attributes import Trial
from rsa_caption.attributes.tuna import baselines, presets, report
from rsa_caption.attributes.tuna.corpus import list_files, read_corpus
from rsa_caption.attributes.tuna.folds import (
    Fold,
    Predictions,
    System,
    cross_validate,
    fold_workers,
    partitions,
)
from tests.attributes import plain
from tests.attributes.toy_corpus import as_xml, records, write_jsonl

RECORD = next(records())


@pytest.fixture
def items(tmp_path):
    return read_corpus([write_jsonl(tmp_path / "toys.jsonl", records())])


def test_xml_gives_the_same_trials_and_skips_plurals(items, tmp_path, caplog):
    folder = tmp_path / "corpus"
    (folder / "singular").mkdir(parents=True)
    for record, encoding in zip(records(), ["utf-8", "utf-8-sig", "utf-16"] * 6, strict=True):
        record["description"].append("size:other")
        (folder / "singular" / f"{record['id']}.XML").write_text(as_xml(record), encoding)
    (folder / "plural.xml").write_text(as_xml(RECORD, targets=2))
    (folder / "._plural.xml").write_bytes(b"\0\5")
    with caplog.at_level(logging.INFO, "rsa_caption"):
        assert read_corpus(list_files([folder, folder / "plural.xml"])) == items
    assert [message.split(": ")[1] for message in caplog.messages] == ["1", "18"]
    assert (items[4].trial.speaker, items[4].scene) == ("s1", "t1")


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("t.xml", as_xml(RECORD)[:-9], " is not well-formed"),
        ("t.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', " declares XML entities"),
        ("t.xml", as_xml(RECORD, targets=0), " is not a TUNA trial"),
        ("t.xml", as_xml(RECORD).replace('NAME="type"', ""), " has an ATTRIBUTE without"),
        (
            "t.jsonl",
            '{"id": 1, "target": "a", "description": []}',
            ", line 1: the trial's 'target'",
        ),
        ("t.jsonl", '{"id": 1, "target": ["a"], "description": []}\n' * 2, ", line 2: .* also in"),
        ("t.jsonl", '{"version": 2}', ", line 1 has a newer format"),
    ],
)
def test_bad_files_are_named(tmp_path, name, text, reason):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name + reason):
        read_corpus([tmp_path / name])


@pytest.mark.parametrize(
    ("split", "unit", "folds"),
    [
        ("random", lambda item: item.id, 5),
        ("scenes", lambda item: item.scene, 3),
        ("speakers", lambda item: item.trial.speaker, 5),
    ],
)
def test_each_trial_is_held_out_once_and_unseen(items, split, unit, folds):
    items += [replace(i, id=f"{i.id}b", domain="b", scene=f"{i.scene}b") for i in items]
    seen = []

    def run(fold):
        assert not set(map(unit, fold.train)) & set(map(unit, fold.test))
        assert len(fold.train + fold.test) == len(items)
        assert {(item.trial.description, item.domain) for item in fold.test} == {
            (None, "furniture"),
            (None, "b"),
        }
        seen.extend(item.id for item in fold.test)
        return Predictions([[(item.id,) for item in fold.test]], "setting")

    results = cross_validate([System(("row",), run, pooled=True)], items, split)
    assert sorted(seen) == sorted(item.id for item in items)
    assert results.notes == [f"row (all): chose setting in {folds} of {folds} folds"]
    assert results.rows == {"row": {item.id: (item.id,) for item in items}}


def test_the_corpus_own_folds_are_kept(items):
    items = [replace(item, fold=number % 4) for number, item in enumerate(items)]
    assert [test for _, test in partitions(items, "random")] == [items[n::4] for n in range(4)]


def test_the_most_common_description(items):
    train = [items[n] for n in (0, 3, 9, 1, 4, 7)]  # two give the colour in t0, and one in t1
    new = replace(items[0], trial=Trial(["colour:black", "type:ball"]))
    (messages,) = baselines.most_common(Fold(train, [new, items[1]], "random")).rows
    assert messages == [("colour:black", "type:ball"), ("type:kite",)]
    (unseen,) = baselines.most_common(Fold(items[3:5], [items[2]], "scenes")).rows
    assert unseen == [("colour:gold", "type:drum")]


@pytest.mark.parametrize(("speaker", "cost"), [("s0", "C=|m|"), ("s1", "C=-|m|")])
def test_tabular_s1_chooses_the_cost_that_fits_its_training(items, speaker, cost):
    own = [item for item in items if item.trial.speaker == speaker]
    outcome = baselines.tabular_speaker(Fold(own[:2], own[2:], "random"), depth=1)
    assert (outcome.rows, outcome.chose.split()[0]) == ([[own[2].trial.description]], cost)


def test_the_perceptron_matches_a_plain_one():
    trials = [trial for trial in plain.random_trials(4, 12) if trial.description]
    model, weights, rng = baselines.perceptron(trials, presets.BOTH, 1), Counter(), random.Random(0)
    for trial in rng.sample(trials, len(trials)):
        said = tuple(sorted(trial.description))
        phi = {m: plain.paper_features(trial.target, m) for m in plain.powerset(trial.target, 1, 4)}
        scores = {m: sum(weights[f] for f in phi[m]) + (m != said) for m in phi}
        guess = max(scores, key=lambda m, scores=scores: round(scores[m], 7))
        for name in {*weights, *phi[said], *phi[guess]}:
            weights[name] += 0.01 * (phi[said][name] - phi[guess][name] - 0.01 * weights[name])
    assert model.weights.tolist() == pytest.approx([weights[f] for f in model.feature_names], 1e-4)


def test_the_penalty_is_weak_for_a_rule_and_strong_for_noise(items):
    rule = [item for item in items if item.trial.speaker in ("s0", "s2")]
    assert presets.choose_penalty(rule, "speakers", presets.BOTH) == min(presets.PENALTIES)
    assert presets.choose_penalty(items[:6], "speakers", presets.BOTH) == max(presets.PENALTIES)


def test_folds_side_by_side_give_the_same_results(items, monkeypatch):
    systems = presets.PRESETS["best"].splits["speakers"]
    alone = cross_validate(systems, items, "speakers")
    monkeypatch.setattr("rsa_caption.attributes.tuna.folds.FEWEST_TRIALS", 0)
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    with fold_workers(len(items)) as processes:
        assert processes is not None
        assert cross_validate(systems, items, "speakers", processes) == alone


def test_metrics_on_multisets():
    assert report.dice(("a", "b"), ("a", "a", "c")) == 2 / 5
    assert report.dice(("a", "a"), ("a", "a", "c")) == 4 / 5
    assert (report.dice((), ()), report.dice(("a",), ())) == (1, 0)
    assert (report.exact(("a", "b"), ("b", "a")), report.exact(("a",), ("a", "a"))) == (1, 0)
    assert report.types_missing([("a:1", "b:1")], [("b:1", "c:1")]) == {"a": 1}


def test_wilcoxon_on_right_and_wrong_is_a_sign_test():
    first, second = [1] * 12 + [0] * 4 + [1] * 9, [0] * 12 + [1] * 4 + [1] * 9
    assert report.signed_rank_p(first, second) == pytest.approx(2 * norm.sf((12 - 4) / 16**0.5))
    assert report.signed_rank_p(first, first) == 1


def test_spellings_of_a_domain_are_one_domain(tmp_path):
    trial = {"target": ["a:b"], "description": ["a:b"]}
    trials = [trial | {"id": each, "domain": each} for each in ("Toys", "toys.", " TOYS")]
    (tmp_path / "t.json").write_text(json.dumps(trials))
    assert {item.domain for item in read_corpus([tmp_path / "t.json"])} == {"toys"}
