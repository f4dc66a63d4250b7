from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import delete, insert, select, update

from stanward_core.store import queue
from stanward_core.store.models import Job

LONG = timedelta(hours=1)


@pytest.fixture
def connection(stack):
    """Never committed, so that the stack's own workers see nothing of it."""
    with stack.database.engine.connect() as connection:
        yield connection


def add_job(connection, name="test"):
    job = insert(Job).values(owner="queue", kind="fit", family="none", request={}, queue=name)
    return connection.execute(job.returning(Job.id, Job.created_at)).one()


def expire(connection, job):
    connection.execute(update(Job).where(Job.id == job.id).values(lease_until=job.created_at - LONG))
    return queue.retry_expired(connection, timedelta(0), attempts=2)


def test_jobs_are_claimed_oldest_first_from_their_own_queue(connection):
    jobs = [add_job(connection, name) for name in ("other", "test", "test")]
    claims = [queue.claim_oldest(connection, "test", "worker", LONG) for _ in range(3)]
    assert claims == [queue.Claim(jobs[1].id, 1), queue.Claim(jobs[2].id, 1), None]
    assert queue.retry_expired(connection, timedelta(0), attempts=2) == []


def test_a_worker_that_lost_its_lease_can_change_nothing(connection):
    job = add_job(connection)
    stale = queue.claim_oldest(connection, "test", "silent", LONG)
    assert expire(connection, job) == [stale]
    fresh = queue.claim_oldest(connection, "test", "other", LONG)
    assert not queue.renew(connection, stale, LONG, "sampling", 0.5)
    assert not queue.succeed(connection, stale, {})
    assert not queue.fail(connection, stale, {})
    assert not queue.release(connection, stale)
    assert not queue.abandon(connection, stale, 9)
    assert queue.succeed(connection, fresh, {})
    assert not queue.succeed(connection, fresh, {})


def test_a_job_fails_after_its_last_attempt_and_a_handback_is_no_attempt(connection):
    job = add_job(connection)
    for _ in range(3):
        assert queue.release(connection, queue.claim_oldest(connection, "test", "worker", LONG))
    for status in ("queued", "failed"):
        queue.claim_oldest(connection, "test", "worker", LONG)
        expire(connection, job)
        job = connection.execute(select(Job).where(Job.id == job.id)).one()
        assert job.status == status
    assert "2 attempts" in job.error["detail"]


def test_no_lease_expires_just_after_postgres_starts(connection):
    job = add_job(connection)
    queue.claim_oldest(connection, "test", "worker", -LONG)
    assert queue.retry_expired(connection, timedelta(days=1), attempts=2) == []
    assert expire(connection, job)


def test_racing_workers_claim_each_job_once(stack):
    def claim(_):
        with stack.database.engine.begin() as connection:
            return queue.claim_oldest(connection, "race", "worker", LONG)

    with stack.database.engine.begin() as connection:
        ids = [add_job(connection, "race").id for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        claimed = [one.job_id for one in pool.map(claim, range(60)) if one]
    with stack.database.engine.begin() as connection:
        connection.execute(delete(Job).where(Job.queue == "race"))
    assert sorted(claimed) == sorted(ids)
