"""What Prometheus is told. No label holds anything that a request sent."""

from functools import cache
from typing import Any

import prometheus_client as prometheus

from fraudops.ledger.decision_log import Decision
from fraudops.serving.reloader import Reloader

_SECONDS = (0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2)
_PROBABILITIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9)


class Metrics:
    def __init__(self, reloader: Reloader) -> None:
        self._registry = prometheus.CollectorRegistry()
        own: dict[str, Any] = {"namespace": "fraudops", "registry": self._registry}
        seconds = prometheus.Histogram(
            "request_seconds", "Time to answer", ["route", "status"], buckets=_SECONDS, **own
        )
        probability = prometheus.Histogram(
            "probability", "Of fraud", ["decision", "version"], buckets=_PROBABILITIES, **own
        )
        self._seconds, self._probability = cache(seconds.labels), cache(probability.labels)
        decisions = prometheus.Counter("decisions", "By their causes", ["decision", "cause"], **own)
        fired = prometheus.Counter("rules_fired", "In shadow too", ["rule"], **own)
        self._decisions, self._fired = cache(decisions.labels), cache(fired.labels)
        live = prometheus.Gauge("model_version", "The champion that is serving", **own)
        live.set_function(lambda: reloader.scorer.state.champion.version.version)
        failing = prometheus.Gauge("update_failing", "1 while a change can't be loaded", **own)
        failing.set_function(lambda: reloader.problem is not None)
        cut_off = prometheus.Gauge("cut_off", "1 while PostgreSQL is away", **own)
        cut_off.set_function(lambda: reloader.scorer.cut_off)
        prometheus.ProcessCollector(registry=self._registry)

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._seconds(route, status).observe(seconds)

    def decided(self, made: Decision) -> None:
        self._probability(made.decision, made.model_version).observe(made.fraud_probability)
        self._decisions(made.decision, made.cause).inc()
        for rule in filter(None, made.rules.split("; ")):
            self._fired(rule).inc()
        if made.shadow_probability is not None:
            self._probability("shadow", made.shadow_version).observe(made.shadow_probability)

    def text(self) -> bytes:
        return prometheus.generate_latest(self._registry)
