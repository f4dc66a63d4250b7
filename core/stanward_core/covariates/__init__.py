"""Covariates: preparation that is learned on training rows and replayed for predictions."""

from stanward_core.covariates.learn import Learned, adopt_covariates, learn_covariates
from stanward_core.covariates.measurements import Rows
from stanward_core.covariates.replay import apply_covariates
from stanward_core.covariates.schema import Covariate, CovariateDesign, Preparation, Term

__all__ = [
    "Covariate",
    "CovariateDesign",
    "Learned",
    "Preparation",
    "Rows",
    "Term",
    "adopt_covariates",
    "apply_covariates",
    "learn_covariates",
]
