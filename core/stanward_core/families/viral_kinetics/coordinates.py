"""From a pilot, the maps under which viral_kinetics.stan sees nearly standard normals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stanward_core.arrays import Floats, Ints
from stanward_core.families.viral_kinetics.modes import find_modes
from stanward_core.families.viral_kinetics.pilot import Pilot
from stanward_core.inference.weights import resample

_VARIABLES = ("rise_z", "decline_z", "timing_z", "depth_z")
_KEPT = 512


@dataclass(frozen=True)
class Modes:
    """Everyone's modes, in the program's order: first the people who have just one."""

    person: Ints
    end: Floats
    blur: Floats
    draws: Floats
    """Log rise, log decline, peak time, peak, and the peak's normal score: (5, mode, draw)."""

    @property
    def firsts(self) -> Ints:
        """Where each person's modes start, and where the last one's end."""
        return np.flatnonzero(np.diff(self.person, prepend=-1, append=-2))[: len(self.person) + 1]

    @property
    def lone(self) -> int:
        return int((np.bincount(self.person) == 1).sum())


def divide_into_modes(pilot: Pilot, first_positive: Floats) -> Modes:
    rows, late_scale = [], _late_scale(pilot)
    for person, particles in enumerate(pilot.particles()):
        draws, weight = particles.values[[0, 1, 3, 4, 5]], particles.weight
        draws[2] = particles.curves.peak_day - first_positive[person]
        draws, weight = draws[:, weight > 1e-8], weight[weight > 1e-8]
        early_scale = _early_scale(draws[2, resample(weight, _KEPT)])
        timing = _unbend(draws[2], early_scale, late_scale * np.exp(draws[0]), steps=5)
        modes = find_modes(draws[2], np.vstack([draws[:2], timing]), weight)
        rows += [
            (len(modes), person, mode.end, mode.blur, draws[:, resample(mode.weight, _KEPT)])
            for mode in modes
        ]
    rows.sort(key=lambda row: row[:3])
    people, ends, blurs, draws = (np.array([row[part] for row in rows]) for part in range(1, 5))
    return Modes(people.astype(int), ends, blurs, draws.reshape(-1, 5, _KEPT).transpose(1, 0, 2))


def choose_maps(pilot: Pilot, modes: Modes) -> tuple[dict[str, Any], Floats]:
    """The maps as Stan's data, and each mode's draws in the coordinates that they give."""
    log_rise, log_decline, peak_time, peak, score = modes.draws
    traits, mean, sd = modes.draws[:2], pilot.mean[:, modes.person], pilot.sd[:, None]
    precision, pull = _what_swabs_say(traits, mean[:2], sd[:2])
    trait_z = (traits - traits.mean(axis=2, keepdims=True)) * np.sqrt(precision + sd[:2] ** -2)[:, :, None]

    early_scale, late_scale = _early_scale(peak_time), _late_scale(pilot)
    timing = _unbend(peak_time, early_scale[:, None], late_scale * np.exp(log_rise))
    timing_map, unexplained = _regress(timing, [log_rise, log_decline])
    timing_sd = np.maximum(unexplained.std(axis=1), 0.05)
    timing_z = unexplained / timing_sd[:, None]
    depth_map, depth_z = _regress(score, [log_decline, timing_z])

    # How an average moves with a population parameter is its covariance with that parameter's score.
    deeper = (mean[2, :, None] - peak) / pilot.sd[2]
    with_depth = (unexplained * deeper).mean(axis=1) / pilot.sd[2]
    with_widening = 2 * (unexplained * deeper**2).mean(axis=1)
    sd_with_widening = timing_sd * ((timing_z**2 - 1) * deeper**2).mean(axis=1).clip(0, 2)
    timing_map[0] -= with_depth * (pilot.lod - mean[2])
    maps = {
        "population_centre": pilot.centre,
        "population_spread": pilot.spread,
        "swab_precision": precision,
        "swab_pull": pull,
        "timing_map": np.vstack([timing_map, with_depth, with_widening]),
        "timing_spread": np.stack([timing_sd, sd_with_widening]),
        "depth_map": depth_map,
        "early_scale": early_scale,
        "late_scale": late_scale,
        "pilot_variance": pilot.sd[2] ** 2,
    }
    return maps, np.stack([*trait_z, timing_z, depth_z])


def start_values(pilot: Pilot, modes: Modes, z: Floats, chains: int, seed: int) -> list[dict[str, Floats]]:
    rng = np.random.default_rng(seed)
    starts = []
    for _ in range(chains):
        shuffled = rng.permutation(len(modes.person))
        any_mode = shuffled[np.unique(modes.person[shuffled], return_index=True)[1]]
        picked = z[:, any_mode, rng.integers(_KEPT, size=len(any_mode))].clip(-2, 2)
        starts.append(
            {"population_z": rng.normal(size=len(pilot.centre)), **dict(zip(_VARIABLES, picked, strict=True))}
        )
    return starts


def _early_scale(peak_time: Floats) -> Floats:
    return np.maximum(peak_time.std(axis=-1), 0.5)


def _late_scale(pilot: Pilot) -> float:
    """The share of a rise in which Ct moves by sigma."""
    depths = np.maximum(pilot.lod - pilot.mean[2], pilot.sigma)
    return pilot.sigma / float(depths.mean()) if len(depths) else 1.0


def _what_swabs_say(draws: Floats, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """The normal factor, as a precision and a precision times a mean, that turns the prior into the draws."""
    own_mean, own_variance = draws.mean(axis=2), np.maximum(draws.var(axis=2), 1e-6)
    # Swabs may move a mean without narrowing it. The floor keeps such a factor's centre within reach.
    precision = np.maximum(1 / own_variance - sd**-2, abs(own_mean - mean) / (6 * sd**3))
    return precision, own_mean * (precision + sd**-2) - mean / sd**2


def _unbend(time: Floats, early: Floats, late: Floats, steps: int = 12) -> Floats:
    """Solve time = early x + (late - early) softplus(x). It bends one way, so Newton's method is safe."""
    x = time / np.where(time > 0, late, early)
    for _ in range(steps):
        tail = np.log1p(np.exp(-abs(x)))
        softplus = np.maximum(x, 0) + tail
        x -= (early * x + (late - early) * softplus - time) / (early + (late - early) * np.exp(x - softplus))
    return x


def _regress(outcome: Floats, predictors: list[Floats]) -> tuple[Floats, Floats]:
    """For each mode: the intercept and slopes, shaped (coefficient, mode), and the residuals."""
    terms = np.stack([np.ones_like(outcome), *predictors], axis=1)
    ridge = np.diag([0, *[1e-4 * outcome.shape[1]] * len(predictors)])
    coefficients = np.linalg.solve(terms @ terms.transpose(0, 2, 1) + ridge, terms @ outcome[:, :, None])[
        :, :, 0
    ]
    return coefficients.T, outcome - np.einsum("pk,pkd->pd", coefficients, terms)
