"""What a study's design keeps a fit from learning, in plain words."""

import numpy as np

from stanward_core.families.viral_kinetics.stored import Stored

_FEWEST_RISES = 3


def cautions(stored: Stored, hides_noise: bool = False) -> list[str]:
    model, cohort = stored.fit.model, stored.cohort
    curves, (onset_mean, onset_sd) = stored.curves(slice(None)), stored.layout.onset
    found = []

    rises_seen = (curves.peak_day > cohort.first_positive[:, None]).mean(axis=1) > 0.8
    if rises_seen.sum() < max(_FEWEST_RISES, 0.1 * len(cohort)) and not model.prior_card:
        found.append(
            f"Only {rises_seen.sum()} of {len(cohort)} people were surely swabbed before their peak, "
            "so the rise, the peak and the duration rest largely on the priors."
        )
    if abs(curves.onset.mean() - onset_mean) > onset_sd * max(0.7, 3 / np.sqrt(len(cohort))):
        found.append(
            f"Infections start around day {curves.onset.mean():.0f}, but the onset's prior centres on day "
            f"{onset_mean:g}, which biases the rise and the peak. Give a prior for onset that suits them."
        )
    if hides_noise:
        found.append(
            "People have too few positives each to tell the assay's noise from differences between their "
            'curves. Give a prior_card, or a prior for sigma such as "normal(3, 0.3)".'
        )
    return found
