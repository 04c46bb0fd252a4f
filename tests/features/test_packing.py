import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from rsa_caption.devices import has_onednn, working_dtype
from rsa_caption.features.int8 import Int8Linear
from rsa_caption.features.packing import PackedLinear, Share, pack_linear_layers

CPU = torch.device("cpu")
DTYPES = sorted({torch.float32, working_dtype(CPU, exact=False)}, key=str)

pytestmark = pytest.mark.skipif(not has_onednn(CPU, torch.float32), reason="needs x86")


@pytest.fixture(autouse=True)
def no_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def relative_error(found, expected):
    """The largest of any token."""
    return ((found.float() - expected).norm(dim=-1) / expected.norm(dim=-1)).max()


@pytest.mark.parametrize("shape", [(1,), (3, 5), (200,)])
def test_a_packed_network_gives_the_same_outputs(shape):
    plain = nn.Sequential(nn.Linear(40, 70), nn.Sequential(nn.Tanh(), nn.Linear(70, 9, bias=False)))
    network = copy.deepcopy(plain)
    pack_linear_layers(network, torch.float32, int8=False)
    assert isinstance(network[1][1], PackedLinear)
    inputs = torch.randn(*shape, 40)
    assert_close(network(inputs), plain(inputs))


def test_only_layers_of_whole_blocks_go_into_integers():
    network = nn.Sequential(nn.Linear(64, 70), nn.Linear(70, 9))
    pack_linear_layers(network, torch.float32, int8=True)
    assert [type(layer) for layer in network] == [Int8Linear, PackedLinear]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("bias", [True, False])
def test_integers_are_close_for_tokens_of_any_size(dtype, bias):
    plain = nn.Linear(256, 100, bias=bias)
    inputs = torch.randn(2, 7, 256) * torch.logspace(-3, 3, 7).unsqueeze(1)
    found = Int8Linear(plain, dtype)(inputs.to(dtype))
    assert found.dtype == dtype
    assert relative_error(found, plain(inputs)) < 0.03


def test_one_huge_feature_does_not_drown_the_others():
    plain = nn.Linear(256, 100, bias=False)
    plain.weight[:, :32] = 0  # the outputs read none of the huge feature's block
    inputs = torch.randn(20, 256)
    inputs[:, 3] = 200
    # Unrotated, a step would be 200 / 127, and the error about 0.45.
    assert relative_error(Int8Linear(plain, torch.float32)(inputs), plain(inputs)) < 0.12


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_largest_products_do_not_overflow(dtype):
    plain = nn.Linear(64, 16, bias=False)
    plain.weight.zero_()[:, ::32] = 1  # rotated, every weight and every input is at its largest
    inputs = torch.zeros(300, 64)
    inputs[:, ::32] = torch.linspace(-3, 3, 300).unsqueeze(1)
    assert relative_error(Int8Linear(plain, dtype)(inputs.to(dtype)), plain(inputs)) < 0.02


@pytest.mark.parametrize("at_once", [1, 96 * 7])
def test_weights_that_are_quantised_in_pieces_give_the_same_bits(monkeypatch, at_once):
    plain, inputs = nn.Linear(96, 50), torch.randn(5, 96)
    whole = Int8Linear(plain, torch.float32)
    monkeypatch.setattr("rsa_caption.features.int8.WEIGHTS_AT_ONCE", at_once)
    assert torch.equal(Int8Linear(plain, torch.float32)(inputs), whole(inputs))


def test_a_token_of_zeros_gives_the_bias():
    plain = nn.Linear(32, 8)
    assert_close(Int8Linear(plain, torch.float32)(torch.zeros(1, 32))[0], plain.bias)


@given(rows=st.integers(1, 80), first=st.integers(0, 19), dtype=st.sampled_from(DTYPES))
def test_a_token_gives_the_same_bits_in_any_batch(rows, first, dtype):
    torch.manual_seed(0)
    layer = Int8Linear(nn.Linear(96, 50), dtype)
    inputs = torch.randn(100, 96).to(dtype)
    some = slice(first, first + rows)
    assert torch.equal(layer(inputs[some]), layer(inputs)[some])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_packed_layer_gives_a_lone_row_the_bits_that_it_has_in_a_pair(dtype):
    torch.manual_seed(0)
    layer = PackedLinear(nn.Linear(960, 2560).to(dtype))
    inputs = torch.randn(20, 2, 1, 960).to(dtype)
    assert all(torch.equal(layer(pair[:1]), layer(pair)[:1]) for pair in inputs)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_proj = nn.Linear(32, 20, bias=False)
        self.up_proj = nn.Linear(32, 7, bias=False)


def test_layers_that_share_a_product_give_what_each_gives_alone():
    network = Gated()
    alone = {name: Int8Linear(layer, torch.float32) for name, layer in network.named_children()}
    pack_linear_layers(network, torch.float32, int8=True)
    assert isinstance(network.up_proj, Share)
    inputs = torch.randn(2, 5, 32).unbind()
    # The usual order, and then orders in which the kept outputs are another input's.
    for name, n in zip(["gate_proj", "up_proj"] * 3, [0, 0, 1, 0, 0, 1], strict=True):
        assert torch.equal(getattr(network, name)(inputs[n]), alone[name](inputs[n]))
