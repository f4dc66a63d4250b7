"""Wake workers through Redis. A lost message costs a few seconds, since Postgres holds the queue."""

import logging
import threading
from contextlib import suppress
from queue import Full, Queue

import redis
from celery import Celery

from stanward_core.settings import Settings

TASK = "stanward.run_jobs"
TIMEOUT_SECONDS = 2

log = logging.getLogger(__name__)


def celery_app(settings: Settings) -> Celery:
    app = Celery("stanward", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=settings.redis_url.replace("unix://", "redis+socket://"),
        broker_transport_options={
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "global_keyprefix": "stanward:",
            "max_retries": 0,
        },
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_publish_retry=False,
        task_ignore_result=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    if settings.redis_url.startswith("rediss://"):
        app.conf.broker_use_ssl = {"ssl_cert_reqs": "required"}  # Celery's default checks no certificate.
    return app


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._app = celery_app(settings)
        self._redis = redis.Redis.from_url(
            settings.redis_url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS
        )
        self._outbox: Queue[tuple[str, str] | None] = Queue(1000)
        threading.Thread(target=self._send_all, name="broker", daemon=True).start()

    def publish(self, job_id: object, queue: str) -> None:
        """Call it after the job's row is committed. It never blocks and never raises."""
        with suppress(Full):
            self._outbox.put_nowait((str(job_id), queue))

    def is_up(self) -> bool:
        """Blocks for about two seconds if Redis is frozen."""
        try:
            return bool(self._redis.ping())
        except redis.RedisError:
            return False

    def close(self) -> None:
        with suppress(Full):
            self._outbox.put_nowait(None)
        self._redis.close()

    def _send_all(self) -> None:
        for job_id, queue in iter(self._outbox.get, None):
            try:
                self._app.send_task(TASK, [job_id], queue=queue, ignore_result=True)
            except Exception as error:
                log.warning(
                    "could not wake a worker", extra={"job_id": job_id, "cause": type(error).__name__}
                )
        self._app.close()
