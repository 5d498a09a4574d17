"""Exports the proxy's spans and metrics as the standard `OTEL_` variables say."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import entry_points
from typing import Any

logger = logging.getLogger(__name__)

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


@contextmanager
def providers() -> Iterator[dict[str, Any]]:
    """The guard's options `tracer_provider` and `meter_provider`. They are flushed at the end."""
    spans, metrics = _exporters("traces"), _exporters("metrics")
    if not (spans or metrics):
        yield {}
        return
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": "episem-guard"})
    resource = resource.merge(OTELResourceDetector().detect())
    options: dict[str, Any] = {}
    with ExitStack() as stack:
        if spans:
            options["tracer_provider"] = tracing = TracerProvider(resource=resource)
            stack.callback(tracing.shutdown)
            for exporter in spans:
                tracing.add_span_processor(BatchSpanProcessor(exporter))
        if metrics:
            readers = [
                each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each)
                for each in metrics
            ]
            options["meter_provider"] = metering = MeterProvider(readers, resource)
            stack.callback(metering.shutdown)
        yield options


def _exporters(signal: str) -> list[Any]:
    def otlp(setting: str) -> str:
        own = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{setting}")
        return own or os.environ.get(f"OTEL_EXPORTER_OTLP_{setting}", "")

    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    chosen = os.environ.get(f"OTEL_{signal.upper()}_EXPORTER") or (otlp("ENDPOINT") and "otlp")
    exporters = []
    for name in {word.strip().lower() for word in chosen.split(",")} - {"", "none"}:
        protocol = otlp("PROTOCOL") or "http/protobuf"
        name = _OTLP.get(protocol, f"otlp_{protocol}") if name == "otlp" else name
        if found := entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
            exporters.append(found[name].load()())
        else:
            logger.error("%s are not exported: install OpenTelemetry's exporter '%s'", signal, name)
    return exporters
