"""The cores and the memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
"""Jobs and requests run side by side, and BLAS's spinning threads would take their cores."""


def allowed_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    quotas = [*_limits("cpu.max"), *_limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")]
    return min([len(allowed_cpus()), *(max(1, round(quota / period)) for quota, period in quotas)])


def usable_memory() -> int:
    limits = [*_limits("memory.max"), *_limits("memory/memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _limits(*files: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and each above it that sets a limit."""
    own = Path()
    with suppress(OSError):
        own = Path(MEMBERSHIP.read_text().partition("0::/")[2].strip())
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):  # Where there is no limit, the file is absent or says "max".
            numbers = [int(word) for name in files for word in (CGROUPS / group / name).read_text().split()]
            if numbers and min(numbers) > 0:
                yield numbers
