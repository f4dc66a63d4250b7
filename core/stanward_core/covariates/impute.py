"""Fill the gaps that alignment leaves. Nothing is drawn from donors, so a card holds no patient's value."""

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.covariates.schema import CovariateDesign, Term

_ROUNDS = 10
_RIDGE = 5.0  # In patients: it steadies the equations of a small study, and vanishes in a large one.


def learn_equations(matrix: Floats, terms: list[Term], weights: Floats) -> list[list[float]]:
    """Regress each term on the other columns' terms in turn, refilling its gaps each time."""
    missing = np.isnan(matrix)
    filled = _standardised(matrix, terms)
    equations = np.zeros((len(terms), len(terms) + 1))
    columns = np.array([term.column for term in terms] + [""])
    ridge = np.diag(np.r_[np.full(len(terms), _RIDGE), 0])
    for rounds_left in reversed(range(_ROUNDS if missing.any() else 1)):
        # Complete terms need an equation too, as a new patient may lack them, but only the last one.
        everyone = (filled.T * weights) @ filled
        for term in range(len(terms)):
            gaps = missing[:, term]
            if rounds_left and not gaps.any():
                continue
            absent = (filled[gaps].T * weights[gaps]) @ filled[gaps]
            moments, others = everyone - absent, columns != columns[term]
            equations[term, others] = np.linalg.solve(
                (moments + ridge)[others][:, others], moments[others, term]
            )
            filled[gaps, term] = filled[gaps] @ equations[term]
            everyone = moments + (filled[gaps].T * weights[gaps]) @ filled[gaps]
    return equations.round(3).tolist()


def impute(matrix: Floats, design: CovariateDesign) -> Floats:
    """Each row is filled from its own values alone."""
    missing = np.isnan(matrix)
    if design.equations is None or not missing.any():
        return np.where(missing, [term.fill for term in design.terms], matrix)
    equations = np.array(design.equations)
    filled = _standardised(matrix, design.terms)
    for _ in range(_ROUNDS):
        for term in np.flatnonzero(missing.any(axis=0)):
            filled[missing[:, term], term] = filled[missing[:, term]] @ equations[term]
    centre, scale = np.array([(term.centre, term.scale) for term in design.terms]).T
    guessed = centre + scale * filled[:, :-1]
    is_indicator = [term.name != term.column for term in design.terms]
    return np.where(missing, np.where(is_indicator, guessed.clip(0, 1), guessed), matrix)


def _standardised(matrix: Floats, terms: list[Term]) -> Floats:
    """With gaps at their fill values, and a last column of ones."""
    centre, scale, fill = np.array([(term.centre, term.scale, term.fill) for term in terms]).T
    return np.column_stack(
        [(np.where(np.isnan(matrix), fill, matrix) - centre) / scale, np.ones(len(matrix))]
    )
