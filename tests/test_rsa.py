import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rsa_caption.rsa import literal_listener, pragmatic_speaker

BUSES = torch.tensor([[0.5, 0.5], [1.0, 0.0]]).log()  # B1, B2 by "bus", "red bus"
FLAT = torch.tensor([0.5, 0.5]).log()


def test_bus_example():
    l0 = literal_listener(BUSES, FLAT)
    assert_close(l0.exp(), torch.tensor([[1 / 3, 1], [2 / 3, 0]]))
    assert_close(pragmatic_speaker(FLAT, l0[0], alpha=1).exp(), torch.tensor([1 / 4, 3 / 4]))


def test_alpha_zero_is_s0_even_where_the_listener_rules_the_target_out():
    l0 = literal_listener(BUSES, FLAT)
    assert_close(pragmatic_speaker(BUSES[1], l0[1], alpha=0), BUSES[1])
    assert_close(pragmatic_speaker(FLAT, l0[1], alpha=0), FLAT)


def test_a_symbol_that_no_image_produces_has_no_probability():
    s0 = torch.tensor([[0.5, 0.5, 0], [1.0, 0, 0]]).log()
    s1 = pragmatic_speaker(s0[0], literal_listener(s0, FLAT)[0], alpha=1)
    assert_close(s1.exp(), torch.tensor([0.25, 0.75, 0]))


@given(st.integers(0, 999), st.floats(0, 8))
def test_log_space_equals_the_equations_in_probabilities(seed, alpha):
    torch.manual_seed(seed)
    s0, belief = torch.randn(3, 5).double().softmax(-1), torch.randn(3).double().softmax(-1)
    l0 = s0 * belief[:, None] / (belief @ s0)
    s1 = s0[0] * l0[0] ** alpha
    log_l0 = literal_listener(s0.log(), belief.log())
    assert_close(log_l0.exp(), l0)
    assert_close(pragmatic_speaker(s0[0].log(), log_l0[0], alpha).exp(), s1 / s1.sum())
