"""Prometheus metrics. Every label comes from a fixed set, never from a request's text."""

from collections.abc import Iterator
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import Connection

from stanward_core.queues import QUEUES
from stanward_core.store.jobs import count_jobs, live_workers

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15, 60)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._requests = Histogram(
            "stanward_request_seconds",
            "Time to answer a request.",
            ["method", "route", "status"],
            buckets=_BUCKETS,
            registry=self._registry,
        )

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method if method in HTTPMethod.__members__ else "other", route, status).observe(
            seconds
        )

    def render(self, stored: list[Metric] | None) -> bytes:
        """`stored` is None while Postgres is down."""
        up = GaugeMetricFamily("stanward_postgres_up", "Whether Postgres answers.", stored is not None)
        return generate_latest(self._registry) + generate_latest(_Collected([up, *(stored or [])]))


def stored_metrics(connection: Connection) -> list[Metric]:
    """Read from Postgres, so they cover every worker and every copy of the API."""
    jobs = GaugeMetricFamily("stanward_jobs", "Stored jobs.", labels=["kind", "status"])
    oldest = GaugeMetricFamily("stanward_oldest_queued_seconds", "The longest wait so far.", labels=["kind"])
    workers = GaugeMetricFamily("stanward_workers", "Live workers.", labels=["queue"])
    for group in count_jobs(connection):
        jobs.add_metric([group.kind, group.status], group.jobs)
        if group.status == "queued":
            oldest.add_metric([group.kind], group.age.total_seconds())
    alive = live_workers(connection)
    for queue in QUEUES:
        workers.add_metric([queue], alive.get(queue, 0))
    return [jobs, oldest, workers]


class _Collected:
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        return iter(self._metrics)
