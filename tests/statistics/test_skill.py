import numpy as np
from numpy.testing import assert_allclose

from mindcast.statistics.skill import compute_skill_score


def test_skill_is_the_fraction_of_the_reference_error_that_is_removed():
    errors = np.array([0.0, 0.15, 0.2, 0.3])
    assert_allclose(compute_skill_score(errors, np.full(4, 0.2)), [1, 0.25, 0, -0.5])


def test_skill_is_nan_against_a_perfect_reference():
    assert np.isnan(compute_skill_score(np.array([0.0, 0.1]), np.zeros(2))).all()
