"""The probability integral transform, which is uniform where forecasts are calibrated."""

import zlib

import numpy as np

from stanward_core.arrays import Floats


def randomised_pit(below: Floats, at_most: Floats, patient: str, seed: int) -> Floats:
    """From the chances of a value below each of a patient's outcomes, and of one no higher.

    They differ where many outcomes share a value, as at a bound. Each then takes a random place between.
    """
    uniform = np.random.default_rng([seed, zlib.crc32(patient.encode())]).random(len(below))
    return below + uniform * (at_most - below)
