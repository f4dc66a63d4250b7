"""Compress posterior draws into a card's quantiles and correlations, and rebuild draws from them."""

from collections.abc import Mapping

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from stanward_core.arrays import Floats
from stanward_core.cards.document import QUANTILES, CardPosterior, Marginal
from stanward_core.errors import InputError
from stanward_core.inference.diagnostics import as_matrix
from stanward_core.rounding import coarse

_SCORES = np.linspace(-3, 3, QUANTILES)
_CHAINS, _DRAWS = 4, 1000


def compress(population: Mapping[str, Floats]) -> CardPosterior:
    draws = as_matrix(population)
    quantiles = np.quantile(draws, ndtr(_SCORES), axis=0).T
    correlation = np.atleast_2d(np.corrcoef(_normal_scores(draws), rowvar=False))
    return CardPosterior(
        parameters=[
            Marginal(name=name, quantiles=_rounded(each))
            for name, each in zip(population, quantiles, strict=True)
        ],
        correlations=[row[:number].round(5).tolist() for number, row in enumerate(correlation)],
    )


def rebuild(posterior: CardPosterior) -> dict[str, Floats]:
    """The same card always gives the same draws."""
    count = len(posterior.parameters)
    correlation = np.eye(count)
    correlation[np.tril_indices(count, -1)] = [value for row in posterior.correlations for value in row]
    sizes, directions = np.linalg.eigh(correlation, UPLO="L")
    if sizes[0] < -0.01:
        raise InputError("The card's correlations contradict each other.", pointer="/posterior/correlations")
    # Noise with exactly zero means and unit covariance adds no error of its own to the card's moments.
    noise = np.random.default_rng(0).standard_normal((_CHAINS * _DRAWS, count))
    noise -= noise.mean(axis=0)
    noise = np.linalg.solve(np.linalg.cholesky(noise.T @ noise / len(noise)), noise.T)
    scores = (directions * np.sqrt(sizes.clip(0))) @ directions.T @ noise
    return {
        parameter.name: PchipInterpolator(_SCORES, parameter.quantiles)(each.clip(-3, 3)).reshape(
            _CHAINS, _DRAWS
        )
        for parameter, each in zip(posterior.parameters, scores, strict=True)
    }


def _normal_scores(draws: Floats) -> Floats:
    # Ties are broken at random, so that a constant is uncorrelated with everything.
    shuffled = np.random.default_rng(0).random(draws.shape)
    return ndtri((np.lexsort((shuffled, draws), axis=0).argsort(axis=0) + 0.5) / len(draws))


def _rounded(quantiles: Floats) -> list[float]:
    """To a thousandth of their range, or finer next to 0 and 1, where a parameter may be bounded."""
    spread = (quantiles[-1] - quantiles[0]) / 500
    return sorted(
        coarse(value, min(spread, abs(value) / 50, abs(1 - abs(value)) / 50) or 1e-12) for value in quantiles
    )
