import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rsa_caption.evaluation.statistics import Measure
from rsa_caption.ngrams import bleu


def measure(values, repeats=1):
    clusters = np.repeat(range(len(values)), repeats).tolist()
    return Measure.of(clusters, [(value, 1) for value in np.repeat(values, repeats)], scale=1)


def shares(hits, sizes):
    return Measure.of(range(len(hits)), list(zip(hits, sizes, strict=True)), scale=1)


def test_the_interval_is_students_over_clusters_not_items():
    values = np.random.default_rng(0).normal(size=40)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    found = measure(values, repeats=10).estimate()
    assert found.value == pytest.approx(values.mean())
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.02)


@pytest.mark.parametrize("shift", [0, 0.4, 0.8])
@pytest.mark.parametrize(("clusters", "tolerance"), [(3, 1e-12), (11, 1e-12), (13, 0.03)])
def test_the_paired_test_is_scipys_exact_one(shift, clusters, tolerance):
    rng = np.random.default_rng(1)
    theirs = rng.normal(scale=50, size=clusters)  # a spread that only pairing sees through
    ours = theirs + shift + rng.normal(size=clusters)
    exact = stats.permutation_test([ours - theirs], np.mean, permutation_type="samples")
    found = measure(ours).minus(measure(theirs))
    assert found.p == pytest.approx(exact.pvalue, abs=tolerance)
    assert found.value == pytest.approx(exact.statistic)


@pytest.mark.parametrize("clusters", [6, 7, 9])
def test_the_interval_ends_where_swapping_by_brute_force_begins_to_reject(clusters):
    rng = np.random.default_rng(clusters)
    sizes = rng.integers(2, 11, size=clusters)
    ours, theirs = rng.binomial(sizes, 0.7), rng.binomial(sizes, 0.5)
    signs = np.array(list(itertools.product((1, -1), repeat=clusters)))

    def p_if_the_gain_were(gain):
        totals = np.abs(signs @ (ours - theirs - gain * sizes))
        return np.mean(totals >= totals[0] - 1e-9)

    _, low, high, p = shares(ours, sizes).minus(shares(theirs, sizes))
    assert p == p_if_the_gain_were(0)
    assert min(p_if_the_gain_were(low + 1e-6), p_if_the_gain_were(high - 1e-6)) > 0.05
    assert max(p_if_the_gain_were(low - 1e-6), p_if_the_gain_were(high + 1e-6)) <= 0.05


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 14), st.integers(0, 99), st.floats(0, 0.5), st.sampled_from(range(3)))
def test_an_interval_leaves_out_zero_exactly_when_p_is_small(clusters, seed, lead, kind):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, 6, size=(2, clusters))  # a cluster may have no labelled photo
    sizes[:, 0] += 1

    def system(chance, own_sizes):
        if kind == 2:
            grams = np.outer(10 * sizes[0], [1] * 4)
            return Measure(np.c_[rng.binomial(grams, chance), grams, grams[:, :2]], bleu, 100)
        items = own_sizes if kind else sizes[0]
        return shares(rng.binomial(items, chance) / 3, items)  # thirds, as ties give

    ours, theirs = system(0.5 + lead, sizes[0]), system(0.5 - lead, sizes[1])
    value, low, high, p = ours.minus(theirs)
    assert (p <= 0.05) == (low is not None and not low <= 0 <= high)
    assert low is None or low <= value <= high
    assert theirs.minus(ours).p == p


def test_equal_systems_do_not_differ():
    assert measure(range(6)).minus(measure(range(6))) == (0, 0, 0, 1)


def test_it_takes_six_clusters_with_items_to_say_anything():
    assert measure([9] * 5, repeats=10).minus(measure([1] * 5, 10)) == (8, None, None, 2 / 32)
    assert measure([9] * 6).minus(measure([1] * 6)) == (8, 8, 8, 2 / 64)
    assert shares([1] * 8, [2] * 8).estimate() == (0.5, 0.5, 0.5, None)
    assert shares([1] * 5 + [0] * 3, [2] * 5 + [0] * 3).estimate() == (0.5, None, None, None)
