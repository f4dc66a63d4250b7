"""Quasi-random numbers, which make averages over curves far steadier than random ones would."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Self

import numpy as np
from scipy.special import gammaincinv, ndtri

from stanward_core.arrays import Floats

DRAWS = 1024
"""Population draws in use, and so the particles in a batch."""
DEGREES = 6


@dataclass(frozen=True)
class Noise:
    choice: Floats
    normal: Floats
    student: Floats
    depth: Floats

    @property
    def people(self) -> Floats:
        """The four normals that make a person with no swabs."""
        return np.vstack([self.normal, self.depth])

    def for_every_draw(self) -> Self:
        return type(self)(*(part[..., None] for part in vars(self).values()))


@lru_cache(maxsize=512)
def noise(seed: int, batch: int, size: int = DRAWS) -> Noise:
    uniform = _uniform(6, size, np.random.default_rng([seed, batch]))
    normal = ndtri(uniform[1:4])
    stretch = np.sqrt(DEGREES / 2 / gammaincinv(DEGREES / 2, uniform[5]))
    return Noise(uniform[0], normal, normal * stretch, ndtri(uniform[4]))


def random_noise(rng: np.random.Generator, size: int) -> Noise:
    """Independent numbers, which a Markov chain needs."""
    normal = rng.standard_normal((4, size))
    stretch = np.sqrt(DEGREES / rng.chisquare(DEGREES, size))
    return Noise(rng.random(size), normal[:3], normal[:3] * stretch, normal[3])


@lru_cache(maxsize=8)
def swab_noise(seed: int, size: int) -> tuple[Floats, Floats]:
    """Normals for a swab's error, and uniforms for its being lost."""
    error, loss = _uniform(2, size, np.random.default_rng(seed))
    return ndtri(error), loss


@cache
def standard_people() -> Floats:
    """Normals shaped (4, person, 1), whose people stand for a whole population."""
    half = ndtri(_uniform(4, 256, np.random.default_rng(0)))
    return np.hstack([half, -half])[:, :, None]


def _uniform(dimensions: int, size: int, rng: np.random.Generator) -> Floats:
    from scipy.stats import qmc  # Slow to import, and checking a request has no use for it.

    return rng.permutation(qmc.Sobol(dimensions, rng=rng).random(size)).T.clip(1e-9, 1 - 1e-9).copy()
