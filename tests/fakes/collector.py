"""An OTLP receiver on loopback, over HTTP or gRPC, built on OpenTelemetry's own protocol definitions."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.fakes.webhook import Webhook


def attributes(item):
    return {pair.key: _value(pair.value) for pair in item.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return (
        [_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)
    )


class Collector:
    def __init__(self, hook, protocol, endpoint):
        self.hook = hook
        self.environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}

    def _requests(self, path, kind):
        return [kind.FromString(body) for where, _, body in self.hook.posts if where == path]

    @property
    def resource_spans(self):
        requests = self._requests("/v1/traces", trace_service_pb2.ExportTraceServiceRequest)
        return [group for request in requests for group in request.resource_spans]

    @property
    def spans(self):
        return [span for group in self.resource_spans for scope in group.scope_spans for span in scope.spans]

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]

    def points(self, name):
        """The latest value of each series of a metric, over all the processes that sent it."""
        latest = {}
        for request in self._requests("/v1/metrics", metrics_service_pb2.ExportMetricsServiceRequest):
            metrics = [
                m for group in request.resource_metrics for s in group.scope_metrics for m in s.metrics
            ]
            for metric in (metric for metric in metrics if metric.name == name):
                for point in getattr(metric, metric.WhichOneof("data")).data_points:
                    latest[point.start_time_unix_nano, str(attributes(point))] = point
        return list(latest.values())

    def total(self, name):
        return sum(point.as_int + point.as_double for point in self.points(name))


class _Service:
    def __init__(self, hook, path, response):
        self._hook, self._path, self._response = hook, path, response

    def Export(self, request, context):
        self._hook.posts.append(
            (self._path, dict(context.invocation_metadata()), request.SerializeToString())
        )
        return self._response()


@contextlib.contextmanager
def collecting(protocol="http/protobuf"):
    with Webhook() as hook:
        if protocol != "grpc":
            yield Collector(hook, protocol, f"http://{hook.address}")
            return
        server = grpc.server(ThreadPoolExecutor(2))
        traces = _Service(hook, "/v1/traces", trace_service_pb2.ExportTraceServiceResponse)
        metrics = _Service(hook, "/v1/metrics", metrics_service_pb2.ExportMetricsServiceResponse)
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(traces, server)
        metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(metrics, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield Collector(hook, protocol, f"http://127.0.0.1:{port}")
        finally:
            server.stop(0).wait()
