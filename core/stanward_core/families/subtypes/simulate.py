"""Simulated patients."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stanward_core.arrays import Floats, Ints
from stanward_core.families.subtypes.mixture import Mixture
from stanward_core.families.subtypes.patterns import Codes, Layout
from stanward_core.family import Example

SYMPTOMS = ("fever", "cough", "breathlessness", "rash", "joint_pain", "nausea", "headache")
SHARES = (0.5, 0.3, 0.2)
PROBABILITIES = (
    (0.25, 0.20, 0.05, 0.10, 0.10, 0.15, 0.30),
    (0.85, 0.90, 0.80, 0.10, 0.15, 0.20, 0.45),
    (0.80, 0.15, 0.10, 0.85, 0.85, 0.70, 0.75),
)


def draw_answers(
    mixture: Mixture, layout: Layout, covariates: Floats, rng: np.random.Generator
) -> tuple[Codes, Ints]:
    """Codes (patient, item) and each patient's class, from the mixture's first set."""
    shares = np.exp(mixture.log_shares(covariates)[0])
    classes = (rng.random(len(covariates)) > shares.cumsum(axis=0)[:-1]).sum(axis=0)
    codes = np.empty((len(layout.sizes), len(covariates)), dtype=np.int8)
    for item in range(len(layout.sizes)):
        steps = mixture.probabilities[0, :, layout.span(item)].cumsum(axis=1).T[:-1]
        codes[item] = (rng.random(len(covariates)) > steps[:, classes]).sum(axis=0)
    return codes.T, classes


def simulate_study(
    rng: np.random.Generator,
    patients: int,
    shares: Sequence[float] = SHARES,
    probabilities: Sequence[Sequence[float]] | Floats = PROBABILITIES,
    items: Sequence[str] = SYMPTOMS,
) -> pl.DataFrame:
    """Items coded 0/1, where `probabilities` (class, item) are the chances of a 1; then `true_class`."""
    present = np.array(probabilities)
    mixture = Mixture(
        np.stack([1 - present, present], axis=2).reshape(1, len(present), -1), np.log(shares)[None, :, None]
    )
    codes, classes = draw_answers(mixture, Layout([2] * len(items)), np.ones((patients, 1)), rng)
    return pl.DataFrame(codes.astype(np.int64), list(items), orient="row").with_columns(
        true_class=classes + 1
    )


def example() -> Example:
    study = simulate_study(np.random.default_rng(4), 400)
    rows = study.select(
        pl.format("P{}", pl.int_range(1, pl.len() + 1).cast(pl.String).str.zfill(3)).alias("patient"),
        pl.col(SYMPTOMS).replace_strict({0: "no", 1: "yes"}),
    )
    new = {
        "A": ("yes", "yes", "yes", "no", "no", "no", "no"),
        "B": ("yes", "no", None, None, "yes", "no", "no"),
    }
    return Example(
        rows,
        {"family": "subtypes", "columns": {"patient": "patient", "items": list(SYMPTOMS)}, "classes": 3},
        {
            "data": {
                "rows": [{"patient": id, **dict(zip(SYMPTOMS, row, strict=True))} for id, row in new.items()]
            }
        },
    )
