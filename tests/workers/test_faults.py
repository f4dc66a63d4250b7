from validation import faults


def test_every_job_ends_once_through_every_fault():
    injected, checks = faults.run(jobs=2 * len(faults.FAULTS))
    assert {name: found for name, (found, expected) in checks.items() if found != expected} == {}
    assert sum(fault["run again"] for fault in injected) >= 2
