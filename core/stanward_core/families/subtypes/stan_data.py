"""The data of subtypes.stan."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root

from stanward_core.arrays import Flags, Floats, Ints
from stanward_core.cards.borrowing import Borrowing
from stanward_core.families.subtypes.mixture import Mixture, classify
from stanward_core.families.subtypes.patterns import MISSING, Patterns
from stanward_core.families.subtypes.prior import SubtypesPrior


@dataclass(frozen=True)
class Coordinates:
    """The change of variables from what Stan samples to `Mixture.to_vectors`."""

    centre: Floats
    root: Floats
    stretched: Ints
    stretch: float
    """The factor of functions/stretch.stan."""

    def vectors(self, standard: Floats) -> Floats:
        moved = standard.copy()
        moved[..., self.stretched] = self._stretched(standard[..., self.stretched])
        return self.centre + moved @ self.root.T

    def standard(self, vectors: Floats) -> Floats:
        """The inverse of `vectors`."""
        standard: Floats = (vectors - self.centre) @ np.linalg.inv(self.root).T
        if (moved := standard[:, self.stretched]).size:
            bounds = -abs(moved) - 1, abs(moved) + 1
            standard[:, self.stretched] = find_root(
                lambda x, y: self._stretched(x) - y, bounds, args=(moved,)
            ).x
        return standard

    def _stretched(self, x: Floats) -> Floats:
        return x + (self.stretch - 1) * (x - 3 * np.tanh(x / 3))


def stan_data(
    patterns: Patterns, prior: SubtypesPrior, mode: Mixture, coordinates: Coordinates
) -> dict[str, Any]:
    layout, counts = patterns.layout, prior.counts
    answered, block = _answer_blocks(patterns)
    at_centre = np.eye(1, patterns.terms)
    profiles, profile = np.unique(np.vstack([at_centre, patterns.covariates]), axis=0, return_inverse=True)
    answers = np.hstack([patterns.chosen[:, layout.free], -answered.astype(np.int8)])
    # At the mode, the log of each pattern's likelihood over the first class's part of it.
    logs = np.log(mode.probabilities[0, 0])
    offsets = np.concatenate(
        [
            each.log_likelihood[0] - each.log_shares[0, 0] - each.chosen @ logs
            for each in classify(mode, patterns)
        ]
    )
    # Patterns that count for nothing, as in a prior-only fit, get no features that could overflow.
    features = np.column_stack([answers, patterns.covariates, -offsets.round()])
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
        "n_stretched": len(coordinates.stretched),
        "stretched_index": coordinates.stretched + 1,
        "stretch": coordinates.stretch,
    }


def _answer_blocks(patterns: Patterns) -> tuple[Flags, Ints]:
    """(pattern, block): whether each set of items that go together was answered; and each item's block."""
    answered = patterns.codes != MISSING
    # np.unique along an axis builds a record with a field per pattern, which is far slower.
    keys = np.array([column.tobytes() for column in np.packbits(answered, axis=0).T], dtype=object)
    _, first, block = np.unique(keys, return_index=True, return_inverse=True)
    return answered[:, first], block
