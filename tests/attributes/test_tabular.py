from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rsa_caption import InputError
from rsa_caption.attributes import solve

FACES = [[1, 0, 0], [1, 1, 0], [1, 1, 1]]


def normalised(table, axis):
    total = table.sum(axis, keepdims=True)
    return np.divide(table, total, out=np.zeros_like(table), where=total > 0)


def in_probabilities(lexicon, prior, costs, rationality, depth, start):
    table, tables = lexicon, []
    for step in range(2 * depth + 1):
        if step % 2 == (start == "listener"):
            table = normalised((table > 0) * (table * np.exp(-costs)) ** rationality, 1)
        else:
            table = normalised(table * prior[:, None], 0)
        tables.append(table)
    return tables


def test_a_game_worked_by_hand():
    agents = solve(FACES, referents=["plain", "specs", "both"], messages=["face", "glasses", "hat"])
    assert list(agents) == ["s0", "l1", "s1"]
    assert agents["l1"]["specs", "glasses"].item() == pytest.approx(Fraction(3, 5))
    assert agents["s1"]["specs", "glasses"].item() == pytest.approx(Fraction(11, 16))
    assert str(agents["l1"]).splitlines()[::2] == [
        "l1       plain  specs   both",
        "glasses  0.000  0.600  0.400",
    ]
    with pytest.raises(KeyError):
        agents["l1"]["glasses", "specs"]


@given(
    st.integers(0, 9999),
    st.sampled_from([0, 0.5, 1, 3]),
    st.integers(0, 3),
    st.sampled_from(["speaker", "listener"]),
)
def test_sparse_games_match_the_equations_and_have_finite_gradients(
    seed, rationality, depth, start
):
    rng = np.random.default_rng(seed)
    lexicon = rng.choice([0, 0, 0.5, 1.0], size=rng.integers(1, 5, size=2))
    prior, costs = rng.choice([0, 1, 2.0], size=len(lexicon)), rng.normal(size=lexicon.shape[1])
    prior[0] = 1
    given = [
        torch.tensor(x, dtype=torch.float64, requires_grad=True)
        for x in (lexicon, prior, costs, rationality)
    ]
    agents = solve(*given, depth=depth, start=start)
    expected = in_probabilities(lexicon, prior, costs, rationality, depth, start)
    for agent, table in zip(agents.values(), expected, strict=True):
        assert_close(agent.probs, torch.tensor(table))
    sum(agent.probs.square().sum() for agent in agents.values()).backward()
    assert all(x.grad is None or x.grad.isfinite().all() for x in given)


def test_gradients_match_finite_differences_beside_empty_rows_and_columns():
    true = torch.tensor([[1, 1, 0], [1, 0, 0], [0, 0, 0]])
    torch.manual_seed(0)
    given = [(torch.rand(s).double() + 0.5).requires_grad_() for s in [(3, 3), (3,), (3,), ()]]
    assert torch.autograd.gradcheck(
        lambda lexicon, *rest: solve(lexicon * true, *rest, depth=2)["s2"].probs, given
    )


def test_a_batch_is_its_games_one_by_one():
    torch.manual_seed(0)
    lexicons, priors, rationality = torch.rand(2, 1, 3, 4), torch.rand(3, 3), torch.rand(2, 3)
    together = solve(lexicons, priors, None, rationality)["s1"]
    for a, b in np.ndindex(2, 3):
        alone = solve(lexicons[a, 0], priors[b], None, rationality[a, b])["s1"]
        assert_close(together.probs[a, b], alone.probs)
    assert "s1[1, 2]" in str(together)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"prior": [0, 0, 0]}, "zero for every"),
        ({"prior": [1, -1, 1]}, "not negative"),
        ({"prior": [1, 1]}, "prior of 3"),
        ({"costs": [0, 0, float("nan")]}, "costs must be"),
        ({"rationality": float("inf")}, "rationality must be"),
        ({"rationality": [1, 2], "costs": [[0] * 3] * 3}, "batch size"),
        ({"lexicon": [[1], [1, 0]]}, "equal length"),
        ({"lexicon": [1, 0]}, "a row for each"),
        ({"messages": ["a", "a", "b"]}, "3 different"),
        ({"depth": -1}, "depth"),
    ],
)
def test_bad_games_are_refused(arguments, reason):
    with pytest.raises(InputError, match=reason):
        solve(**{"lexicon": FACES} | arguments)
