"""An agent that only emits GenAI spans. The OTEL_ variables in docs/opentelemetry.md say where to."""

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
span = provider.get_tracer("example").start_as_current_span

with span("invoke_agent billing") as agent:
    agent.set_attributes({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "billing"})
    with span("chat small") as chat:
        chat.set_attributes({"gen_ai.operation.name": "chat", "gen_ai.request.model": "small"})
        chat.set_attributes({"gen_ai.usage.input_tokens": 120, "gen_ai.usage.output_tokens": 30})
    with span("execute_tool refund") as tool:
        tool.set_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"})
        tool.set_attribute("gen_ai.tool.call.arguments", '{"amount": 250}')
    agent.set_attributes({"gen_ai.usage.input_tokens": 120, "gen_ai.usage.output_tokens": 30})
provider.shutdown()
