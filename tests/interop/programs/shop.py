"""What the programs share: their tools, their words, and the usual OpenTelemetry set-up."""

import json
import os
import pkgutil
import urllib.request

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

QUESTION = "Please refund my orders."
CONVERSATION = "ticket-7"
UNNAMED = "You work for a shop."
SUPPORT = "You are the support agent."
BILLING = "You are the billing agent."
REFUND_SCHEMA = {
    "type": "object",
    "properties": {"order": {"type": "string"}, "amount": {"type": "integer"}},
    "required": ["order", "amount"],
}


def start_tracing():
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    for name in os.environ["SHOP_INSTRUMENTORS"].split():
        pkgutil.resolve_name(name)().instrument(tracer_provider=provider)


def note(name, args):
    call = json.dumps({"name": name, "args": args}).encode()
    urllib.request.urlopen(os.environ["SHOP_LEDGER"], call).close()


def refund(order: str, amount: int) -> str:
    """Refunds an order."""
    note("refund", {"order": order, "amount": amount})
    return f"Refunded {amount} on {order}."


def lookup(query: str) -> str:
    """Finds an order."""
    note("lookup", query)
    return "It was delivered."
