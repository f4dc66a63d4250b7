import os
import time

import pytest

from stanward_core.settings import Settings
from stanward_workers import machine, scratch


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    write({"membership": "0::/lab/stanward\n"})
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "allowed_cpus", lambda: list(range(16)))
    return write


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({"lab/stanward/cpu.max": "max 100000"}, 16),
        ({"lab/stanward/cpu.max": "800000 100000", "lab/cpu.max": "300000 100000"}, 3),
        ({"cpu.max": "20000 100000"}, 1),
        ({"cpu.max": "6400000 100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_cores_follow_the_tightest_quota(cgroups, files, cores):
    cgroups(files)
    assert machine.usable_cores() == cores


def test_memory_follows_the_containers_limit(cgroups):
    cgroups({"lab/stanward/memory.max": "max", "lab/memory.max": "1000000"})
    assert machine.usable_memory() == 1_000_000


def test_jobs_divide_the_cores_and_a_lone_job_has_them_all(tmp_path):
    first, second, third = (scratch.RunnerFolder(Settings(scratch=tmp_path)).path for _ in range(3))
    with scratch.job_folder(first) as lone:
        assert scratch.share_of(8, lone) == 8
        with scratch.job_folder(second) as other, scratch.job_folder(third) as last:
            assert sorted(scratch.share_of(8, job) for job in (lone, other, last)) == [2, 3, 3]
            assert [scratch.share_of(2, job) for job in (lone, other, last)] == [1, 1, 1]
        assert scratch.share_of(8, lone) == 8


def test_a_dead_workers_folder_is_removed_and_a_live_ones_is_kept(tmp_path):
    settings = Settings(scratch=tmp_path)
    live = scratch.RunnerFolder(settings).path
    dead, new, foreign = (tmp_path / name for name in (f"{scratch.PREFIX}1", f"{scratch.PREFIX}2", "other"))
    for folder in (dead / "job", new, foreign):
        folder.mkdir(parents=True)
    for folder in (live, dead, foreign):
        os.utime(folder, (0, time.time() - 60))
    scratch.remove_leftovers(settings)
    assert set(tmp_path.iterdir()) == {live, new, foreign}
