import numpy as np
import pytest
from scipy import stats

from stanward_core.families.registry import FAMILIES
from stanward_core.results import Diagnostics
from validation import sbc


@pytest.mark.parametrize(("shift", "width", "passes"), [(0, 1, True), (0.5, 1, False), (0, 0.6, False)])
def test_the_check_sees_a_shifted_or_narrow_posterior(shift, width, passes):
    ranks = stats.norm.cdf(np.random.default_rng(1).standard_normal(200), shift, width)
    found = sbc.calibration([(Diagnostics(converged=True, method="nuts"), {"x": rank}) for rank in ranks])
    assert (found["p, Bonferroni"] > sbc.SIGNIFICANCE) == passes


@pytest.mark.parametrize("family", FAMILIES)
def test_a_short_run_is_calibrated(family):
    case = next(iter(sbc.cases_of(family).CASES))
    found = sbc.calibration([sbc.simulate_and_fit(family, case, number) for number in range(12)])
    assert found["p, Bonferroni"] > sbc.SIGNIFICANCE
    assert found["95% coverage"] > 0.85
