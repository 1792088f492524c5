"""Exporting the spans of a process that Perdure starts, as the OTEL_ variables say."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from temporalio.client import Client
from temporalio.contrib.opentelemetry import OpenTelemetryInterceptor, TracingInterceptor
from temporalio.worker import Interceptor


def export_spans(client: Client) -> list[Interceptor]:
    """Returns what a worker with this client still needs to join its callers' traces."""
    service = OTELResourceDetector().detect().attributes.get("service.name") or "perdure"
    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    present = client.config(active_config=True)["interceptors"]
    if any(isinstance(one, TracingInterceptor | OpenTelemetryInterceptor) for one in present):
        return []
    return [TracingInterceptor(always_create_workflow_spans=True)]
