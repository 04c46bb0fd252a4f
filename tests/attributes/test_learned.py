import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from rsa_caption import InputError
from rsa_caption.attributes import LearnedRSA, Trial, encoding, optimisers
from rsa_caption.attributes.tuna.report import dice
from rsa_caption.io.storage import load_tensors, save_tensors
from tests.attributes import plain

seeds = st.integers(0, 9999)


def randomised(model, trials):
    model.add_features(trials).double()
    with torch.no_grad():
        model.weights.normal_(generator=torch.Generator().manual_seed(0))
    return model, model.feature_names, model.weights.detach().numpy().copy()


@given(seeds)
def test_autograd_agrees_with_the_papers_gradient(seed):
    trials = plain.random_trials(seed, 6)
    model, names, weights = randomised(LearnedRSA(max_size=2), trials)
    model(trials).sum().backward()
    expected = sum(plain.paper_gradient(trial, names, weights, 2) for trial in trials)
    assert_close(model.weights.grad.numpy(), expected)


@given(seeds, st.integers(0, 3), st.booleans())
def test_layers_costs_and_priors_match_the_equations(seed, depth, null):
    (trial,) = trials = plain.random_trials(seed, 1)
    options = {"depth": depth, "null_referent": null, "learn_costs": True, "learn_prior": True}
    model, *theta = randomised(LearnedRSA(["basic", "generation", "speaker"], **options), trials)
    scene = [trial.target, *trial.distractors]
    referents, messages = scene + [frozenset()] * null, plain.powerset(trial.target, 1, 4)
    speaker, _ = plain.layers(referents, messages, trial.speaker, *theta, depth)
    assert model.speak(trial) == pytest.approx(dict(zip(messages, speaker[0], strict=True)))

    heard = ("colour:red", "new")
    messages = [heard, *{m for referent in scene for m in plain.powerset(referent, 1, 4)}]
    listener = plain.layers(referents, messages, trial.speaker, *theta, depth)[1][: len(scene), 0]
    assert model.listen(heard, scene, trial.speaker) == pytest.approx(listener / listener.sum())


@given(seeds)
@settings(max_examples=10)
def test_a_feature_function_can_stand_in_for_the_built_in_ones(seed):
    trials = plain.random_trials(seed, 5)
    built_in, names, weights = randomised(LearnedRSA(), trials)
    own = LearnedRSA([lambda r, m, _: plain.paper_features(r, m)]).add_features(trials).double()
    by_name = dict(zip(names, weights, strict=True))
    # The built-in ones leave out a feature that every message has, since S0 cancels it.
    own.weights.data = torch.tensor([by_name.get(n, 1.0) for n in own.feature_names]).double()
    assert_close(own(trials), built_in(trials))


def test_a_feature_function_is_not_told_the_target():
    contexts = set()
    model = LearnedRSA([lambda referent, message, context: contexts.add(context) or {}])
    model.predict([Trial(["a"], [["b"]], speaker="p"), Trial(["b"], [["a"]], speaker="p")])
    assert contexts == {((frozenset("a"), frozenset("b")), "p")}


def test_context_features_of_a_scene_worked_by_hand():
    others = [["colour:blue", "size:big"], ["colour:blue", "size:small"]]
    trial = Trial(["colour:red", "size:big", "x:1"], others, ["colour:red"])
    model = LearnedRSA(["context"], depth=0, max_size=1).add_features([trial])
    model([trial]).backward()
    slopes = zip(model.feature_names, (3 * model.weights.grad).tolist(), strict=True)
    # Three times the feature's value for "red", less its sum over the three messages.
    assert {name: slope for name, slope in slopes if abs(slope) > 1e-6} == pytest.approx(
        {"true colour": 2, "true size": -1, "true x": -1}
        | {"word rules out 2": 2, "word rules out 1": -1, "word rules out 0": -1}
        | {"share that colour rules out": 2, "share that size rules out": -0.5}
        | {"word is needed": 2, "colour is needed": 2, "singles out": 2}
    )


def test_batching_changes_nothing(monkeypatch):
    trials = plain.random_trials(0, 40) * 2
    model, *_ = randomised(LearnedRSA(["basic", "context", "speaker"], depth=2, max_size=2), trials)
    alone = torch.cat([model([trial]) for trial in trials])
    assert_close(model(trials), alone)
    monkeypatch.setattr(encoding, "BATCH_CELLS", 20)
    assert_close(model(trials), alone)


@given(seeds)
@settings(max_examples=10)
def test_speakers_who_share_a_scene_keep_their_own_probabilities(seed):
    trials = [
        Trial(trial.target, trial.distractors, trial.description, speaker)
        for speaker in "pqr"
        for trial in plain.random_trials(seed, 5)
    ]
    families = ["basic", "context", "speaker"]
    model, *_ = randomised(LearnedRSA(families, learn_costs=True, learn_prior=True), trials)
    assert_close(model(trials), torch.cat([model([trial]) for trial in trials]))


@given(seeds)
def test_choosing_for_dice_matches_brute_force(seed):
    trials = plain.random_trials(seed, 1)
    model, *_ = randomised(LearnedRSA(depth=0, min_size=0), trials)
    probs = model.speak(trials[0])
    expected = {a: sum(p * dice(a, b) for b, p in probs.items()) for a in probs}
    both = {message: expected[message] + p for message, p in probs.items()}
    for aim, merit in [("accuracy", probs), ("dice", expected), ("sum", both)]:
        (chosen,) = model.predict(trials, maximise=aim)
        assert merit[chosen] == pytest.approx(max(merit.values()))


def test_adagrad_takes_the_papers_steps():
    trials = plain.random_trials(1, 5)
    model = LearnedRSA().double().fit(trials, optimiser="adagrad", epochs=2, resample=2, l2=0.1)
    weights, squares = np.zeros((2, len(model.weights)))
    for trial in optimisers.examples(trials, epochs=2, resample=2, seed=0):
        slope = plain.paper_gradient(trial, model.feature_names, weights, 4) - 0.1 * weights
        squares += slope**2
        weights += 0.01 * slope / (np.sqrt(squares) + 1e-6)
    assert_close(model.weights.detach().numpy(), weights, atol=1e-4, rtol=0)
    assert abs(weights).max() > 0.02


def test_resampling_draws_other_targets():
    pool = [Trial([name], [["real"]]) for name in "abcd"]
    drawn = optimisers.among_targets(pool[0], pool, 10, random.Random(0))
    assert sorted(map(sorted, drawn.distractors)) == [["b"], ["c"], ["d"]]


def test_lbfgs_ends_where_the_papers_gradient_vanishes():
    trials = plain.random_trials(2, 20)
    model = LearnedRSA().fit(trials, l2=0.1)

    def steepness(weights):
        slopes = [plain.paper_gradient(t, model.feature_names, weights, 4) for t in trials]
        return np.linalg.norm(np.mean(slopes, axis=0) - 0.1 * weights)

    weights = model.weights.detach().double().numpy()
    assert steepness(weights) < 0.03 * steepness(0 * weights)


def test_it_learns_a_rule_that_carries_over_to_new_values():
    def scene(a, b, differs):
        target = {"colour": a, "size": a, "type": a}
        target, other = (
            [f"{k}:{v}" for k, v in o.items()] for o in (target, target | {differs: b})
        )
        return Trial(target, [other], [f"{differs}:{a}", f"type:{a}"])

    model = LearnedRSA(["generation", "context"])
    model.fit([scene(a, b, name) for a, b in ("ab", "ba") for name in ("colour", "size")])
    new = [scene("y", "z", name) for name in ("colour", "size")]
    assert model.predict(new) == [trial.description for trial in new]
    assert model.listen(["size:y"], [new[1].target, *new[1].distractors])[0] > 0.6
    assert abs(model.heaviest(1)[0][1]) == model.weights.abs().max()


def test_identical_referents_and_senseless_messages_are_defined():
    twins = Trial(["a", "b"], [["a", "b"]], ["a"])
    model = LearnedRSA(["basic", "context"]).fit([twins])
    assert sum(model.speak(twins).values()) == pytest.approx(1)
    assert model.listen(["unheard of"], [["a"], ["a"]]) == [0.5, 0.5]


def test_a_trial_with_no_features_can_be_among_those_to_learn_from():
    named, nameless = Trial(["a", "b"], [], ["a"], speaker="p"), Trial(["c"], [], ["c"])
    model = LearnedRSA(["speaker"]).fit([named, nameless])
    assert model.predict([named, nameless]) == [("a",), ("c",)]


def longer(referent, message, context):
    return {"longer": float(len(message) > len(referent))}


def test_saving_and_loading(tmp_path):
    trials, path = plain.random_trials(3, 8), tmp_path / "m.safetensors"
    model = LearnedRSA(["basic", longer], depth=2, max_size=2, learn_prior=True).fit(trials)
    model.save(path)
    assert_close(LearnedRSA.load(path, [longer])(trials), model(trials))
    with pytest.raises(InputError, match="feature functions \\['longer'\\]"):
        LearnedRSA.load(path)

    tensors, fields = load_tensors(path, "attribute model", 1)
    for change, reason in [
        ({"version": 2}, "newer format"),
        ({"names": ["one"]}, "one finite weight"),
        ({"settings": fields["settings"] | {"depth": -1}}, "its settings"),
    ]:
        save_tensors(path, "attribute model", 1, tensors, fields | change)
        with pytest.raises(InputError, match=reason):
            LearnedRSA.load(path, [longer])


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda m: m.fit([]), "no trials"),
        (lambda m: m.fit([Trial(["a"])]), "needs a description"),
        (lambda m: m.fit([Trial(["a"], [], ["b"])]), "says 'b'"),
        (lambda m: m.fit([Trial(["a"], [], ["a"])], resample=3), "adagrad"),
        (lambda m: m.predict([Trial([])]), "too few attributes"),
        (lambda m: m.predict([Trial(map(str, range(27)))]), "20,853 messages"),
        (lambda m: m.predict([Trial(map(str, range(10**4)))]), "limit is 64"),
        (lambda m: m.predict([Trial(["a"], [["b"]] * 101)]), "100 distractors"),
        (lambda m: m.listen("red", [["red"]]), "as a list"),
        (lambda m: m.listen(["red"], []), "at least one"),
        (lambda m: LearnedRSA(["basics"]), "feature family"),
        (lambda m: LearnedRSA([lambda *_: {"f": np.nan}]).predict([Trial(["a"])]), "finite"),
    ],
)
def test_bad_input_is_refused(act, reason):
    with pytest.raises(InputError, match=reason):
        act(LearnedRSA())
