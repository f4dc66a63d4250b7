from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import delete, update

from stanward_core.store import queue
from stanward_core.store.models import Job, new_id

LONG = timedelta(hours=1)


@pytest.fixture
def session(stack):
    """Never committed, so that the stack's own workers see nothing of it."""
    with stack.database.transaction() as session:
        yield session
        session.rollback()


def add_job(session, name="test"):
    job = Job(id=new_id(), owner="queue", kind="fit", family="none", request={}, queue=name)
    session.add(job)
    session.flush()
    return job


def expire(session, job):
    session.execute(update(Job).where(Job.id == job.id).values(lease_until=job.created_at - LONG))
    return queue.retry_expired(session, timedelta(0), attempts=2)


def test_jobs_are_claimed_oldest_first_from_their_own_queue(session):
    jobs = [add_job(session, name) for name in ("other", "test", "test")]
    claims = [queue.claim_oldest(session, "test", "worker", LONG) for _ in range(3)]
    assert claims == [queue.Claim(jobs[1].id, 1), queue.Claim(jobs[2].id, 1), None]
    assert queue.retry_expired(session, timedelta(0), attempts=2) == []


def test_a_worker_that_lost_its_lease_can_change_nothing(session):
    job = add_job(session)
    stale = queue.claim_oldest(session, "test", "silent", LONG)
    assert expire(session, job) == [stale]
    fresh = queue.claim_oldest(session, "test", "other", LONG)
    assert not queue.renew(session, stale, LONG, "sampling", 0.5)
    assert not queue.succeed(session, stale, {})
    assert not queue.fail(session, stale, {})
    assert not queue.release(session, stale)
    assert not queue.abandon(session, stale, 9)
    assert queue.succeed(session, fresh, {})
    assert not queue.succeed(session, fresh, {})


def test_a_job_fails_after_its_last_attempt_and_a_handback_is_no_attempt(session):
    job = add_job(session)
    for _ in range(3):
        assert queue.release(session, queue.claim_oldest(session, "test", "worker", LONG))
    for status in ("queued", "failed"):
        queue.claim_oldest(session, "test", "worker", LONG)
        expire(session, job)
        session.refresh(job)
        assert job.status == status
    assert "2 attempts" in job.error["detail"]


def test_no_lease_expires_just_after_postgres_starts(session):
    job = add_job(session)
    queue.claim_oldest(session, "test", "worker", -LONG)
    assert queue.retry_expired(session, timedelta(days=1), attempts=2) == []
    assert expire(session, job)


def test_racing_workers_claim_each_job_once(stack):
    def claim(_):
        with stack.database.transaction() as session:
            return queue.claim_oldest(session, "race", "worker", LONG)

    with stack.database.transaction() as session:
        ids = [add_job(session, "race").id for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        claimed = [one.job_id for one in pool.map(claim, range(60)) if one]
    with stack.database.transaction() as session:
        session.execute(delete(Job).where(Job.queue == "race"))
    assert sorted(claimed) == sorted(ids)
