"""The data of subtypes.stan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stanward_core.arrays import Floats
from stanward_core.cards.borrowing import Borrowing
from stanward_core.families.subtypes.mixture import Mixture, log_likelihoods
from stanward_core.families.subtypes.patterns import MISSING, Patterns
from stanward_core.families.subtypes.prior import SubtypesPrior

KNEE = 9.0


@dataclass(frozen=True)
class Coordinates:
    """The change of variables from what Stan samples to `Mixture.to_vectors`."""

    centre: Floats
    root: Floats
    stretch: Floats

    def vectors(self, standard: Floats) -> Floats:
        far = 1 - KNEE / (KNEE + standard**2)
        return self.centre + (standard * (1 + self.stretch * far)) @ self.root.T


def stan_data(
    patterns: Patterns, prior: SubtypesPrior, mode: Mixture, coordinates: Coordinates
) -> dict[str, Any]:
    layout, counts = patterns.layout, prior.counts
    answered, block = np.unique(patterns.codes != MISSING, axis=1, return_inverse=True)
    at_centre = np.eye(1, patterns.terms)
    profiles, profile = np.unique(np.vstack([at_centre, patterns.covariates]), axis=0, return_inverse=True)
    answers = np.hstack([patterns.chosen[:, layout.free], -answered.astype(np.int8)])
    # Patterns that count for nothing, as in a prior-only fit, get no features that could overflow.
    features = np.column_stack([answers, patterns.covariates, -log_likelihoods(mode, patterns)[0].round()])
    features[patterns.counts == 0] = 0

    mixed_in = prior.transfer if prior.transfer and not prior.transfer.is_conjugate else None
    own = np.where(mixed_in.borrowed, 0, counts.answers) if mixed_in else counts.answers
    return {
        "n_classes": mode.classes,
        "n_items": len(layout.sizes),
        "n_free": len(layout.free),
        "n_terms": patterns.terms,
        "n_blocks": answered.shape[1],
        "n_patterns": len(patterns),
        "n_profiles": len(profiles),
        "in_item": np.eye(len(layout.sizes))[:, layout.item[layout.free]],
        "in_block": np.eye(answered.shape[1])[:, block],
        "features": features,
        "counts": patterns.counts,
        "profiles": profiles,
        "profile_counts": np.bincount(profile, np.r_[counts.members.sum(), patterns.counts]),
        "prior_answers": own[:, layout.free].T,
        "prior_answered": layout.sums(own).T,
        "prior_members": counts.members,
        "coefficient_centre": counts.centre,
        "coefficient_precision": counts.precision,
        "borrowed_index": mixed_in.index + 1 if mixed_in else [],
        **(mixed_in.borrowing if mixed_in else Borrowing.none()).stan_data(),
        "n_parameters": len(coordinates.centre),
        "centre": coordinates.centre,
        "root": coordinates.root,
        "stretch": coordinates.stretch,
        "knee": KNEE,
    }
