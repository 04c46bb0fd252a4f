import numpy as np
import pytest
from scipy import stats

from rsa_caption.evaluation.statistics import Measure


def measure(values, repeats=1):
    clusters = np.repeat(range(len(values)), repeats).tolist()
    return Measure.of(clusters, [(value, 1) for value in np.repeat(values, repeats)], scale=1)


def test_the_interval_is_scipys_bootstrap_over_clusters_not_items():
    values = np.random.default_rng(0).normal(size=40)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    found = measure(values, repeats=10).estimate()
    assert found.value == pytest.approx(values.mean())
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.03)


@pytest.mark.parametrize("shift", [0, 0.4, 0.8])
def test_the_paired_test_is_scipys_exact_one(shift):
    rng = np.random.default_rng(1)
    theirs = rng.normal(scale=50, size=11)  # a spread that only pairing sees through
    ours = theirs + shift + rng.normal(size=11)
    exact = stats.permutation_test([ours - theirs], np.mean, permutation_type="samples")
    found = measure(ours).minus(measure(theirs))
    assert found.p == pytest.approx(exact.pvalue, abs=0.03)
    assert found.low < found.value == pytest.approx(exact.statistic)
    assert found.high - found.low < 2


def test_equal_systems_do_not_differ_and_one_cluster_gives_no_interval():
    assert measure([1, 2, 3]).minus(measure([1, 2, 3])) == (0, 0, 0, 1)
    assert measure([5], repeats=10).estimate() == (5, None, None, None)
