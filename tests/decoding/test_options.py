import math

import pytest

from rsa_caption import InputError, Options


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("alpha", value) for value in (-1, math.nan, math.inf, "2")),
        *(("beam", value) for value in (0, -3, 2.5, 10**6)),
        *(("prior", value) for value in (0, 1, math.nan, [1, 0], [1, math.inf], "flat")),
        *(("max_length", value) for value in (0, 10**6)),
        *(("n_best", value) for value in (0, 6)),
        ("method", "greedy"),
        ("belief", "kept"),
        ("length_penalty", math.nan),
        ("cutoff", 1.5),
        ("prefix", None),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=f"^{name} "):
        Options(**{name: value})
