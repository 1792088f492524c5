import json
import socket
import subprocess
import sys

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import CollectorRegistry
from receiver import receiving
from temporalio.client import Client as TemporalClient
from temporalio.contrib.opentelemetry import TracingInterceptor
from temporalio.testing import ActivityEnvironment

from perdure import Client, Middleware, PerdureError, RunError, Usage, tool
from perdure.activities.telemetry import ObservedCall
from perdure.protocol.content import TextContent, UsageContent
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.model import ModelRequest
from perdure.telemetry.opentelemetry import Tracing
from perdure.telemetry.prometheus import Metrics
from perdure.testing import Fault, Reply, ToolCall
from perdure.worker import create_worker
from support import MODEL, agent, eventually

USAGE = Usage(input_token_count=9, output_token_count=2, total_token_count=11)
SCRIPT = [
    Fault(429),
    Reply(calls=[ToolCall("lookup", {"order": "private order"}, "call_1")], usage=USAGE),
    Reply("private answer", usage=USAGE),
]


@tool
async def lookup(order: str) -> str:
    raise ValueError(f"no {order}")


@pytest.fixture
def provider():
    provider = TracerProvider()
    provider.exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(provider.exporter))
    return provider


def ours(provider):
    return [
        s for s in provider.exporter.get_finished_spans() if "gen_ai.agent.name" in s.attributes
    ]


async def trace_callers(rig, provider):
    tracer = provider.get_tracer("caller")
    rig.temporal = await TemporalClient.connect(
        rig.server.address, interceptors=[TracingInterceptor(tracer)]
    )
    return tracer, Client(rig.temporal, task_queue=rig.task_queue, store=False).agent("agent")


async def test_spans_join_the_callers_trace_and_hold_no_content(rig, provider):
    tracer, support = await trace_callers(rig, provider)
    served = agent(lookup, instructions="private rules")
    await rig.serve(list(SCRIPT), served, telemetry=[Tracing(provider)])
    with tracer.start_as_current_span("request") as request:
        run = await support.start("private question")
    await run.result()

    refused, asked, called, answered = spans = ours(provider)
    assert {span.context.trace_id for span in spans} == {request.context.trace_id}
    assert [span.attributes.get("error.type") for span in spans] == [
        "rate_limit",
        None,
        "tool_error",
        None,
    ]
    assert (refused.status.is_ok, asked.status.is_ok) == (False, True)
    assert (called.name, answered.name) == ("execute_tool lookup", "chat scripted")
    assert called.attributes["gen_ai.tool.call.id"] == "call_1"
    attributes = dict(asked.attributes)
    assert attributes.pop("gen_ai.response.time_to_first_chunk") > 0
    assert attributes.pop("gen_ai.response.id")
    assert attributes == {
        "gen_ai.response.model": "scripted",
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": "agent",
        "gen_ai.conversation.id": run.id,
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.stream": True,
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.response.finish_reasons": ("tool_calls",),
    }
    assert "private" not in "".join(s.to_json() for s in provider.exporter.get_finished_spans())


def test_spans_have_the_names_and_types_of_the_conventions(provider):
    options = {"temperature": 1, "stop": "END", "reasoning": {"effort": "low"}}
    request = ModelRequest([], options=options, output_schema={"type": "object"})
    call = ObservedCall("agent", "xai:grok", request, shown=None)
    usage = Usage(cache_read_input_token_count=3, cache_creation_input_token_count=4)

    def break_off():
        with Tracing(provider).model_call(call):
            contents = [TextContent(text="Hi"), UsageContent(usage_details=usage)]
            call.add(AgentResponseUpdate(contents=contents))
            call.error = "network"

    ActivityEnvironment().run(break_off)
    [span] = ours(provider)
    expected = {
        "provider.name": "x_ai",
        "output.type": "json",
        "request.temperature": 1.0,
        "request.stop_sequences": ("END",),
        "request.reasoning.level": "low",
        "usage.cache_read.input_tokens": 3,
        "usage.cache_write.input_tokens": 4,
        "response.finish_reasons": ("error",),
    }
    assert {name: span.attributes[f"gen_ai.{name}"] for name in expected} == expected
    assert isinstance(span.attributes["gen_ai.request.temperature"], float)


@pytest.mark.slow
async def test_content_is_recorded_when_asked_for(rig, provider):
    hooks = [Tracing(provider, content=True)]
    await (await rig.serve(list(SCRIPT), agent(lookup), telemetry=hooks)).run("Where?")

    *_, asked, called, answered = (span.attributes for span in ours(provider))
    assert json.loads(asked["gen_ai.output.messages"])[0].keys() == {"role", "parts"}
    assert json.loads(called["gen_ai.tool.call.arguments"]) == {"order": "private order"}
    assert "no private order" in called["gen_ai.tool.call.result"]
    kinds = [m["parts"][0]["type"] for m in json.loads(answered["gen_ai.input.messages"])]
    assert kinds == ["text", "tool_call", "tool_call_response"]
    [output] = json.loads(answered["gen_ai.output.messages"])
    assert output["parts"] == [{"type": "text", "content": "private answer"}]


async def test_content_has_nothing_that_a_hook_or_a_gate_keeps_back(rig, provider):
    class Redact(Middleware):
        async def tool(self, ctx, call, call_next):
            return (await call_next(call)).replace("secret", "[hidden]")

    def no_secrets(response):
        assert "secret" not in response.text

    find = tool(lambda: "a secret", name="find")
    served = agent(find, middleware=Redact(), result_gates=no_secrets)
    script = [Reply(calls=[ToolCall("find")]), "Another secret"]
    handle = await rig.serve(script, served, telemetry=[Tracing(provider, content=True)])
    with pytest.raises(RunError, match="blocked"):
        await handle.run("Go")

    _, called, blocked = spans = ours(provider)
    assert called.attributes["gen_ai.tool.call.result"] == "a [hidden]"
    assert "[hidden]" in blocked.attributes["gen_ai.input.messages"]
    assert "secret" not in "".join(span.to_json() for span in spans)


async def test_a_model_that_is_too_slow_is_a_timeout(rig, provider):
    support = await rig.serve([Reply("Hi", fault="stall")], telemetry=[Tracing(provider)])
    with pytest.raises(RunError):
        await support.run("Go", options={"timeout": 0.2, "retry": {"max_retries": 0}})
    assert [span.attributes["error.type"] for span in ours(provider)] == ["timeout"]


async def test_tokens_retries_and_first_tokens_are_counted(rig):
    registry = CollectorRegistry()
    await (await rig.serve(list(SCRIPT), agent(lookup), telemetry=[Metrics(registry)])).run("Go")

    for name, labels, value in [
        ("tokens_total", {"model": MODEL, "type": "input"}, 18),
        ("tokens_total", {"model": MODEL, "type": "output"}, 4),
        ("retries_total", {"model": MODEL, "kind": "rate_limit"}, 1),
        ("model_calls_total", {"model": MODEL, "outcome": "ok"}, 2),
        ("time_to_first_token_seconds_count", {"model": MODEL}, 2),
        ("tool_calls_total", {"tool": "lookup", "outcome": "tool_error"}, 1),
    ]:
        assert registry.get_sample_value(f"perdure_{name}", {"agent": "agent", **labels}) == value


@pytest.mark.slow
async def test_callers_cannot_add_labels_without_end(rig, monkeypatch):
    monkeypatch.setattr("perdure.telemetry.prometheus.MAX_UNDECLARED_MODELS", 1)
    registry = CollectorRegistry()
    support = await rig.serve(lambda request: "Hi.", telemetry=[Metrics(registry)])
    for model in ("openai:a", "openai:b", "openai:c", MODEL):
        await support.run("Go", options={"model": model})

    samples = [sample for metric in registry.collect() for sample in metric.samples]
    assert {sample.labels["model"] for sample in samples} == {"openai:a", "other", MODEL}


@pytest.mark.slow
async def test_variables_are_all_that_the_worker_command_needs(rig, provider, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        monkeypatch.setenv("PERDURE_METRICS_PORT", str(port))
        with pytest.raises(PerdureError, match="set another PERDURE_METRICS_PORT"):
            create_worker(rig.temporal, [agent()], store=rig.store)

    def exported():
        requests = [ExportTraceServiceRequest.FromString(body) for *_, body in collector.posts]
        service = KeyValue(key="service.name", value={"string_value": "billing"})
        resources = [r for one in requests for r in one.resource_spans]
        scopes = [s for r in resources if service in r.resource.attributes for s in r.scope_spans]
        return [span for scope in scopes for span in scope.spans if span.name == "chat scripted"]

    rig.provider.script = [Reply("Hi.", usage=USAGE)]
    tracer, support = await trace_callers(rig, provider)
    async with receiving() as collector, httpx.AsyncClient(trust_env=False) as http:
        monkeypatch.setenv("PERDURE_TRACING", "1")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=billing")
        await rig.spawn()
        with tracer.start_as_current_span("request") as request:
            await support.run("Go")
        [span] = await eventually(exported)
        page = (await http.get(f"http://127.0.0.1:{port}/metrics")).text

    assert int.from_bytes(span.trace_id) == request.context.trace_id
    assert f'perdure_tokens_total{{agent="agent",model="{MODEL}",type="input"}} 9.0' in page


@pytest.mark.slow
def test_a_worker_loads_no_telemetry_unless_asked():
    program = "import sys, perdure.worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"perdure.telemetry", "prometheus_client", "opentelemetry.sdk"} & set(loaded)
