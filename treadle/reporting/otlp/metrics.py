"""Metrics. Each event is counted by the process that first recorded it, so a replay counts nothing."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

from treadle.protocol.events import Baseline, Event, IterCompleted, LoopHalt, ModelCall
from treadle.reporting.otlp.conventions import call_attributes, exporters, resource

# The buckets that the gen_ai conventions advise.
_TOKEN_BUCKETS = [4.0**power for power in range(14)]
_SECOND_BUCKETS = [0.01 * 2**power for power in range(14)]
_ITERATION_BUCKETS = [1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600]


class Metrics:
    def __init__(self, protocol: str) -> None:
        reader = PeriodicExportingMetricReader(exporters(protocol, "metric_exporter").OTLPMetricExporter())
        self.provider = MeterProvider([reader], resource(), shutdown_on_exit=False)
        meter = self.provider.get_meter("treadle")
        self._iterations = meter.create_counter("treadle.iterations", "{iteration}", "Finished iterations")
        self._cost = meter.create_counter("treadle.cost", "{USD}", "What finished iterations cost")
        self._tokens = meter.create_counter("treadle.tokens", "{token}", "Tokens that count against the cap")
        self._halts = meter.create_counter("treadle.halts", "{halt}", "Halts, by reason")
        self._measure = meter.create_gauge("treadle.measure", "", "A run's latest measure")
        self._iteration_time = meter.create_histogram(
            "treadle.iteration.duration", "s", explicit_bucket_boundaries_advisory=_ITERATION_BUCKETS
        )
        self._call_tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS
        )
        self._call_time = meter.create_histogram(
            "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECOND_BUCKETS
        )

    def record(self, event: Event) -> None:
        if isinstance(event, Baseline | IterCompleted) and event.progress_metric is not None:
            self._measure.set(event.progress_metric, {"treadle.run.id": event.loop_id})
        match event:
            case IterCompleted():
                self._iterations.add(1, {"treadle.iteration.result": event.result})
                self._iteration_time.record(event.duration_s)
                self._tokens.add(event.tokens)
                if event.cost_usd is not None:
                    self._cost.add(event.cost_usd)
            case LoopHalt():
                self._halts.add(1, {"treadle.halt.reason": str(event.reason)})
            case ModelCall():
                self._record_call(event)

    def _record_call(self, call: ModelCall) -> None:
        attributes = call_attributes(call)
        self._call_time.record(call.duration_s, attributes)
        if not call.error:
            for kind, tokens in (("input", call.usage.whole_input), ("output", call.usage.output)):
                self._call_tokens.record(tokens, attributes | {"gen_ai.token.type": kind})
