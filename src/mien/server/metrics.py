"""Prometheus metrics. No label holds anything that a client wrote."""

from collections.abc import Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from mien.engine.scheduler import Scheduler
from mien.server.choices import Choice

_ASSISTANTNESS_BUCKETS = -1, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1, 1.5
_SECONDS_BUCKETS = 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180


class DriftMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._alarms = Counter("mien_drift_alarms", "Replies under their threshold", registry=registry)
        self._assistantness = Histogram(
            "mien_assistantness", "Of each reply", buckets=_ASSISTANTNESS_BUCKETS, registry=registry
        )

    def count(self, reading: Mapping[str, Any]) -> None:
        self._assistantness.observe(reading["assistantness"])
        self._alarms.inc(reading["drifted"])


class Metrics:
    def __init__(self, scheduler: Scheduler) -> None:
        self.registry = registry = CollectorRegistry()
        self._replies = Counter("mien_replies", "Finished replies", ["finish_reason"], registry=registry)
        self._tokens = Counter("mien_tokens", "Tokens of finished replies", ["kind"], registry=registry)
        self._drift = DriftMetrics(registry)
        self._markers = Counter(
            "mien_marker_replies", "Replies of a marker model that ended", ["marked"], registry=registry
        )
        self._seconds = Histogram(
            "mien_reply_seconds", "From request to last token", buckets=_SECONDS_BUCKETS, registry=registry
        )
        for name, meaning, value in (
            ("mien_running", "Requests in the batch", lambda: scheduler.load[0]),
            ("mien_waiting", "Requests waiting for the batch", lambda: scheduler.load[1]),
            ("mien_computed_tokens", "Tokens put through the model", lambda: scheduler.computed_tokens),
        ):
            Gauge(name, meaning, registry=registry).set_function(value)

    def count(self, choice: Choice, seconds: float) -> None:
        self._replies.labels(choice.finish).inc()
        self._tokens.labels("prompt").inc(choice.prompt_tokens)
        self._tokens.labels("completion").inc(choice.completion_tokens)
        self._seconds.observe(seconds)
        if choice.readings["assistantness"] is not None:
            self._drift.count(choice.readings)
        if choice.readings["marker"] is not None:
            self._markers.labels(str(choice.readings["marker"]).lower()).inc()
