"""How well a fit predicts answers: of its own patients left out, and of held-out ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from stanward_core.arrays import Floats, Ints
from stanward_core.errors import InferenceError
from stanward_core.evaluation.loo import total_with_error
from stanward_core.families.subtypes.approximation import approximate
from stanward_core.families.subtypes.mixture import TINY, Mixture, classify, log_likelihoods
from stanward_core.families.subtypes.parameters import SubtypesFit, to_mixture
from stanward_core.families.subtypes.patterns import MISSING, Patterns
from stanward_core.families.subtypes.posterior import sample
from stanward_core.families.subtypes.prior import make_prior
from stanward_core.families.subtypes.problem import Problem
from stanward_core.families.subtypes.selection import maximise
from stanward_core.families.subtypes.source import Source
from stanward_core.families.subtypes.study import read_new_patients
from stanward_core.family import Pointwise, StudyData
from stanward_core.inference.engine import Engine
from stanward_core.inference.weights import log_sum_exp
from stanward_core.options import Sampler
from stanward_core.results import Result

_LOO_DRAWS = 2000
_SCORE_DRAWS = 1000
_ITEM_DRAWS = 100


def training_patterns(fit: SubtypesFit) -> Patterns:
    return Patterns(fit.design.layout, fit.arrays["codes"], fit.arrays["covariates"], fit.arrays["counts"])


def by_patient(fit: SubtypesFit, open_source: Callable[[], Source | None]) -> Pointwise:
    """A row with a weight stands for that many patients, of whom one is left out."""
    patterns = training_patterns(fit)
    patients = fit.frames["patients"]
    patients = patients.with_columns(answers=_spelled_out(fit, patterns)[patients["pattern"]])
    patients = patients.sort("answers", "patient")
    pattern, weights = patients["pattern"].to_numpy(), patients["weight"].to_numpy()
    draws = cache(lambda: to_mixture(fit.design, fit.draws(_LOO_DRAWS)))

    def of_patients(mixture: Mixture, units: Ints | slice) -> Floats:
        distinct, each = np.unique(pattern[units], return_inverse=True)
        return log_likelihoods(mixture, patterns.take(distinct))[:, each]

    def refit_without(units: Ints, engine: Engine) -> Floats:
        gone = np.bincount(pattern[units], weights[units].clip(0, 1), minlength=len(patterns))
        rest = replace(patterns, counts=(patterns.counts - gone).clip(0))
        is_mode = fit.design.mode is not None
        problem = Problem(
            fit.model, fit.design, rest, make_prior(fit.model, fit.design, rest, open_source(), is_mode)
        )
        most_likely, sampler = maximise(rest, fit.design.classes, fit.model, seed=1).modes, Sampler(seed=1)
        if is_mode:
            refit = approximate(problem, sampler, most_likely)
        else:
            refit = sample(problem, sampler, engine, most_likely)
        if not refit.diagnostics.converged:
            raise InferenceError("The refit did not converge.")
        return of_patients(to_mixture(fit.design, refit.posterior.population), units)

    return Pointwise(
        patients.select("patient", "answers"),
        lambda start, stop: of_patients(draws(), slice(start, stop)),
        refit_without,
        weights,
    )


def score(fit: SubtypesFit, data: StudyData) -> Result:
    """The log probability of each patient's answers, and how well each answer follows from their others."""
    cohort = read_new_patients(fit, data, for_scoring=True)
    patterns = cohort.patterns
    draws = to_mixture(fit.design, fit.draws(_SCORE_DRAWS))
    elpd = np.concatenate([log_sum_exp(block.log_likelihood, axis=0) for block in classify(draws, patterns)])
    elpd -= np.log(len(draws))
    total, error = total_with_error(elpd, patterns.counts)

    totals = _item_scores(to_mixture(fit.design, fit.draws(_ITEM_DRAWS)), patterns)
    answers = totals.pop("answers")
    items = pl.DataFrame({"item": [item.name for item in fit.design.items], "answers": answers, **totals})
    items = items.filter(pl.col("answers") > 0).with_columns(pl.col(list(totals)) / pl.col("answers"))
    return Result(
        {"scores": pl.DataFrame([cohort.ids]).with_columns(elpd=elpd[cohort.pattern]), "item_scores": items},
        {
            "elpd": total,
            "elpd_se": error,
            "elpd_per_patient": total / float(patterns.counts.sum()),
            **{name: float(sums.sum() / answers.sum()) for name, sums in totals.items()},
        },
        cohort.report,
        warnings=cohort.warnings,
    )


def _item_scores(draws: Mixture, patterns: Patterns) -> dict[str, Floats]:
    """Per item, summed over the patients who answered it."""
    layout = patterns.layout
    totals = np.zeros((4, len(layout.sizes)))
    chances = draws.probabilities.reshape(-1, layout.width)
    for block in classify(draws, patterns):
        evidence = np.exp(block.log_likelihood - block.log_likelihood.max(axis=0))
        joint = (block.membership * evidence[:, None]).reshape(len(chances), -1)
        for item, codes in enumerate(patterns.codes[block.patterns].T):
            given, span = np.flatnonzero(codes != MISSING), layout.span(item)
            # Dividing by the chance of the answer given leaves the evidence of the other answers alone.
            forecast = (joint[:, given] / chances[:, span][:, codes[given]]).T @ chances[:, span]
            forecast /= forecast.sum(axis=1, keepdims=True)
            chosen = block.chosen[given, span]
            scores = (
                np.ones(len(given)),
                forecast.argmax(axis=1) == codes[given],
                ((forecast - chosen) ** 2).sum(axis=1) / 2,
                -np.log((forecast * chosen).sum(axis=1) + TINY),
            )
            totals[:, item] += np.array(scores) @ patterns.counts[block.patterns][given]
    return dict(zip(("answers", "accuracy", "brier", "log_loss"), totals, strict=True))


def _spelled_out(fit: SubtypesFit, patterns: Patterns) -> pl.Series:
    """Each pattern's answers, in the items' alphabetical order so that any two fits agree."""
    columns = {
        item.name: pl.Series(str(number), ["", *item.categories])[codes.astype(int) + 1]
        for number, (item, codes) in enumerate(zip(fit.design.items, patterns.codes.T, strict=True))
    }
    ordered = pl.DataFrame([columns[name] for name in sorted(columns, key=str.casefold)])
    return ordered.select(pl.concat_str(pl.all(), separator="|")).to_series()
