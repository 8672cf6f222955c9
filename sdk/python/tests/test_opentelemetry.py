"""Real instrumentation through the real exporter: alone, and beside an adapter that sees the same calls."""

import os

import pytest
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExportResult
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings

from frameworks import refund_of, run_langchain, run_pydantic_ai
from harness import PATIENCE, in_thread, output_of, until


class Tracing:
    def __init__(self, desk, token=None, attributes=None, processor=BatchSpanProcessor):
        self.results = results = []

        class Exporter(OTLPSpanExporter):
            def export(self, spans):
                results.append(super().export(spans))
                return results[-1]

        exporter = Exporter(
            f"{desk.server.url}/v1/traces", headers={"Authorization": f"Bearer {token or desk.token}"}
        )
        self.provider = TracerProvider(
            resource=Resource({"watchbill.agent": desk.name} if attributes is None else attributes)
        )
        self.provider.add_span_processor(processor(exporter))

    def finish(self):
        self.provider.shutdown()
        assert set(self.results) == {SpanExportResult.SUCCESS}

    def pydantic_ai(self, agent, tools, script):
        more = [Instrumentation(settings=InstrumentationSettings(tracer_provider=self.provider))]
        return run_pydantic_ai(agent, tools, script, more)

    def langchain(self, agent, tools, script):
        instrumentor = LangChainInstrumentor()
        instrumentor.instrument(tracer_provider=self.provider)
        try:
            return run_langchain(agent, tools, script)
        finally:
            instrumentor.uninstrument()


def calls(desk, name=None):
    """The events that count as a tool call each."""
    return [each for each in desk.events("tool_call", name) if each["part"] in (None, "CHECK")]


def amounts(desk, name=None):
    return sorted(each["tool"]["args"]["amount"] for each in calls(desk, name))


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
def test_spans_alone_give_calls_and_tokens(desk, refund_tool, framework):
    tracing = Tracing(desk)
    getattr(tracing, framework)(None, [refund_tool], [refund_of(20), refund_of(30), "Done."])
    tracing.finish()
    assert [(each["tool"]["name"], each["ok"]) for each in calls(desk)] == [("refund", True)] * 2
    assert amounts(desk) == [20, 30]
    assert (len(desk.events("model_call")), desk.tokens_used()) == (3, (33, 9))


def test_the_agents_span_names_it_under_a_fleet_token(desk, refund_tool):
    # Each span goes by itself, so children arrive before the parent that names them.
    tracing = Tracing(desk, desk.new_token(fleet=True), {}, SimpleSpanProcessor)
    tracing.pydantic_ai(None, [refund_tool], [refund_of(20), "Done."])
    tracing.finish()
    until(lambda: desk.record("clerk").get("input_tokens"))
    assert (amounts(desk, "clerk"), desk.tokens_used("clerk")) == ([20], (22, 6))


@pytest.mark.parametrize(
    "processor", [BatchSpanProcessor, SimpleSpanProcessor], ids=["spans last", "spans first"]
)
@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
def test_a_call_seen_by_both_counts_once(desk, agent, refund_tool, paid, framework, processor):
    tracing = Tracing(desk, processor=processor)
    script = [refund_of(20), refund_of(20), refund_of(9000), refund_of(900), refund_of(800), "Done."]
    running = in_thread(getattr(tracing, framework), agent, [refund_tool], script)
    desk.approve()
    desk.approve(args={"order": 7, "amount": 450})
    running.result(PATIENCE)
    assert agent.flush()
    tracing.finish()

    assert paid == [20, 20, 900, 450]
    assert amounts(desk) == [20, 20, 800, 900, 9000]
    assert (len(desk.events("model_call")), desk.tokens_used()) == (6, (66, 18))
    assert desk.alerts() == []


OPENLLMETRY = """
    import os, sys
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from traceloop.sdk import Traceloop
    from traceloop.sdk.decorators import agent, tool
    from watchbill import Agent

    name, url = os.environ["AGENT"], os.environ["WATCHBILL_URL"]
    exporter = OTLPSpanExporter(f"{url}/v1/traces", headers={"Authorization": f"Bearer {os.environ['WATCHBILL_TOKEN']}"})
    Traceloop.init("shop", api_endpoint=url, exporter=exporter, disable_batch=True, telemetry_enabled=False, instruments=set())

    @tool(name="look")
    def look(order):
        return "Seen."

    @tool(name="refund")
    @Agent(name).guard
    def refund(order, amount):
        return "Paid."

    @agent(name=name)
    def serve():
        look(order=7)
        refund(order=7, amount=20)

    serve()
"""


def test_openllmetrys_decorators_give_calls_and_a_guarded_one_counts_once(desk):
    path = os.pathsep.join([os.environ["OPENLLMETRY_PATH"], os.environ["PYTHONPATH"]])
    output_of(desk.python(OPENLLMETRY, PYTHONPATH=path, TRACELOOP_TELEMETRY="false"))
    until(lambda: len(calls(desk)) >= 2)
    assert sorted((each["tool"]["name"], each["tool"]["args"]) for each in calls(desk)) == [
        ("look", {"order": 7}),
        ("refund", {"order": 7, "amount": 20}),
    ]
