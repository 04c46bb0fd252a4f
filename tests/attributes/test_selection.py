import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsa_caption import InputError
from rsa_caption.attributes import Catalogue, LearnedRSA, select, solve
from tests.attributes import plain


def random_catalogue(seed):
    rng = random.Random(seed)
    objects = {str(n): plain.random_object(rng) for n in range(rng.randint(1, 14))}
    return Catalogue(objects, {name: rng.choice("aaab") for name in objects})


def rivals(catalogue, name):
    group = [n for n in catalogue.objects if catalogue.groups[n] == catalogue.groups[name]]
    return [catalogue.objects[other] for other in group if other != name]


@given(st.integers(0, 9999), st.sampled_from([0, 0.1, 1]))
def test_the_tabular_choice_is_the_best_of_the_whole_game(seed, cost):
    catalogue = random_catalogue(seed)
    messages = plain.powerset(set().union(*catalogue.objects.values()), 1, 3)
    for chosen in select(catalogue, max_size=3, cost=cost):
        others = rivals(catalogue, chosen.name)
        scene = [catalogue.objects[chosen.name], *others]
        lexicon = [[set(m) <= referent for m in messages] for referent in scene]
        s1 = solve(lexicon, costs=[cost * len(m) for m in messages], start="listener")["s1"].probs[
            0
        ]
        assert s1[messages.index(chosen.attributes)].item() == pytest.approx(s1.max().item())
        assert chosen.confusable == sum(set(chosen.attributes) <= other for other in others)


@pytest.fixture(scope="module")
def model():
    return LearnedRSA().fit(plain.random_trials(0, 20))


@given(st.integers(0, 9999))
def test_a_model_says_its_likeliest_among_the_least_confusable(model, seed):
    catalogue = random_catalogue(seed)
    for chosen in select(catalogue, model, max_size=2):
        probs, others = model.speak(catalogue.trial(chosen.name)), rivals(catalogue, chosen.name)
        left = {m: sum(set(m) <= other for other in others) for m in probs if len(m) <= 2}
        assert chosen.confusable == left[chosen.attributes] == min(left.values())
        best = max(probs[m] for m in left if left[m] == chosen.confusable)
        assert probs[chosen.attributes] == pytest.approx(best, rel=1e-4)


def test_twins_and_objects_without_attributes_are_not_distinct(model):
    catalogue = Catalogue({"a": ["red"], "b": ["red"], "c": [], "d": ["blue"]})
    for chosen in (select(catalogue), select(catalogue, model)):
        assert [(s.attributes, s.confusable, s.distinct) for s in chosen] == [
            *[(("red",), 1, False)] * 2,
            ((), 3, False),
            (("blue",), 0, True),
        ]


def test_a_trial_has_the_nearest_nine():
    objects = {f"far{n}": [f"x{n}"] for n in range(20)} | {"a": ["p", "q"], "near": ["p"]}
    distractors = Catalogue(objects).trial("a").distractors
    assert (len(distractors), distractors[0]) == (9, {"p"})


def test_too_much_is_refused():
    with pytest.raises(InputError, match=r"'big' has 40 attributes.*lower the maximum size"):
        select(Catalogue({"big": map(str, range(40))}))
    with pytest.raises(InputError, match="comparisons"):
        select(Catalogue(dict.fromkeys(map(str, range(3000)), tuple(map(str, range(26))))))
    with pytest.raises(InputError, match="20,001 objects"):
        Catalogue(dict.fromkeys(map(str, range(20_001)), ()))
