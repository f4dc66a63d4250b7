"""Small studies drawn from the subtypes model's own prior, one for each main option."""

import re
from functools import partial

import numpy as np
import polars as pl

from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.parameters import to_population
from stanward_core.families.subtypes.patterns import Patterns
from stanward_core.families.subtypes.prior import COEFFICIENT_SD
from stanward_core.families.subtypes.schema import PublishedSource, SubtypesDesign
from stanward_core.families.subtypes.simulate import draw_answers
from stanward_core.families.subtypes.source import published_source
from stanward_core.families.subtypes.transfer import make_transfer

PATIENTS = 100
SOURCE = {"a": [0.2, 0.8], "b": [0.1, 0.7], "c": [0.75, 0.3], "d": [0.35, 0.9]}
# The dose is -1 or 1 equally often, so standardising leaves it as it is.
DOSE = {
    "encodings": [{"column": "dose"}],
    "terms": [{"name": "dose", "column": "dose", "centre": 0, "scale": 1, "fill": 0}],
}


def study(rng, sizes=(2, 2, 2, 2), classes=2, missing=0.0, covariate=False, borrowing=None):
    names = list("abcdef"[: len(sizes)])
    items = [
        {"name": name, "categories": list("012"[:size])} for name, size in zip(names, sizes, strict=True)
    ]
    design = SubtypesDesign(classes=classes, items=items, covariates=DOSE if covariate else {})
    model = {"family": "subtypes", "columns": {"items": names}, "classes": classes}
    covariates = np.column_stack([np.ones(PATIENTS), np.resize([-1.0, 1.0], PATIENTS)])[:, : 1 + covariate]
    if covariate:
        model["covariates"] = ["dose"]
    if borrowing:
        model["borrowing"] = borrowing
        model["source"] = {
            "probabilities": {name: {"yes": values} for name, values in SOURCE.items()},
            "standard_errors": {name: {"yes": [0.03, 0.04]} for name in SOURCE},
        }
    # Choosing among studies by their answers alone leaves each one's posterior as it is.
    while True:
        slopes = rng.normal(0, COEFFICIENT_SD / np.sqrt(2), (classes, int(covariate)))
        shares = rng.dirichlet(np.ones(classes))
        truth = Mixture(
            _probabilities(rng, design, model)[None], np.column_stack([np.log(shares), slopes])[None]
        )
        codes = draw_answers(truth, design.layout, covariates, rng)[0]
        codes[rng.random(codes.shape) < missing] = -1
        if all(set(range(size)) <= set(column) for size, column in zip(sizes, codes.T, strict=True)):
            break
    rows = pl.DataFrame(codes, names, orient="row").select(pl.all().replace(-1, None))
    rows = rows.with_columns(dose=covariates[:, -1])
    overall = truth.shares(Patterns(design.layout, codes, covariates, np.ones(PATIENTS)))
    return (
        rows,
        model,
        {name: float(value[0]) for name, value in to_population(design, truth, overall).items()},
    )


def _probabilities(rng, design, model):
    layout = design.layout
    if "source" not in model:
        return layout.normalise(rng.exponential(size=(design.classes, layout.width)))
    source = published_source(PublishedSource(**model["source"]))
    transfer = make_transfer(source, design, robust=model["borrowing"] == "robust", for_mode=False)
    if transfer.is_conjugate:
        return layout.normalise(rng.gamma(transfer.concentrations))
    prior = transfer.borrowing
    count = len(prior.centre)
    agrees = rng.random(count) < rng.choice(prior.shares, p=prior.chances)
    distances = np.where(agrees, rng.normal(size=count), prior.width * rng.standard_t(4, count))
    vector = np.r_[prior.centre + np.linalg.solve(prior.whiten, distances), np.zeros(design.classes - 1)]
    return Mixture.from_vectors(vector[None], layout, design.classes, 1).probabilities[0]


def quantities(population):
    """Of each parameter that all classes have: its extremes, and its value in the largest class."""
    by_class = {}
    for name, values in population.items():
        by_class.setdefault(re.sub(r"(:class)?\[\d+\]$", "", name), []).append(values)
    shares, found = np.array(by_class["share"]), {}
    for name, values in by_class.items():
        if len(values) < len(shares):
            found[f"size of {name}"] = np.abs(values[0])
        elif "share" in name:
            found[f"largest {name}"] = np.max(values, axis=0)
        elif not name.endswith("[0]"):
            found[f"smallest {name}"], found[f"largest {name}"] = (
                np.min(values, axis=0),
                np.max(values, axis=0),
            )
            found[f"{name} in the largest class"] = np.choose(shares.argmax(axis=0), values)
    return found


CASES = {
    "binary": partial(study, sizes=(2,) * 5),
    "three_classes_with_gaps": partial(study, sizes=(2, 3, 2, 3), classes=3, missing=0.15),
    "covariate": partial(study, covariate=True),
    "full_borrowing": partial(study, borrowing="full"),
    "robust_borrowing": partial(study, borrowing="robust"),
}
