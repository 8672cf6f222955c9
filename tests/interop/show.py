"""Prints recordings as span trees: python3 tests/interop/show.py NAME...

Protobuf is decoded with a package that scripts/interop installs, so run that once first.
"""

import base64
import gzip
import json
import os
import sys
from pathlib import Path

from record import RECORDINGS

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "watchbill"
WIDTH = 120


def decode(export):
    body = gzip.decompress(base64.b64decode(export["body"]))
    if "json" in export["content_type"]:
        return json.loads(body)
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    return MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)


def spans_of(recording):
    for number, export in enumerate(recording["exports"], 1):
        has_hex_ids = "json" in export["content_type"]
        for resource in decode(export)["resourceSpans"]:
            for scope in resource["scopeSpans"]:
                for span in scope["spans"]:
                    for key in ("traceId", "spanId", "parentSpanId"):
                        span[key] = (
                            span.get(key, "") if has_hex_ids else base64.b64decode(span.get(key, "")).hex()
                        )
                    yield span | {"export": number, "scope": scope["scope"]["name"]}


def plain(value):
    kind, inner = next(iter(value.items()), (None, None))
    if kind == "arrayValue":
        return [plain(item) for item in inner.get("values", [])]
    if kind == "kvlistValue":
        return {item["key"]: plain(item["value"]) for item in inner.get("values", [])}
    return int(inner) if kind == "intValue" else inner


def print_attributes(owner, indent):
    for attribute in owner.get("attributes", []):
        print(f"{indent}{attribute['key']} = {repr(plain(attribute['value']))[:WIDTH]}")


def print_tree(span, spans, origin, indent=""):
    start, end = ((int(span[key]) - origin) / 1e6 for key in ("startTimeUnixNano", "endTimeUnixNano"))
    print(
        f"{indent}* {span['name']} [{span['scope']}] trace {span['traceId'][:6]} span {span['spanId'][:6]}"
        f" parent {span['parentSpanId'][:6] or '-'} {start:.1f}..{end:.1f} ms"
        f" status {span.get('status', {}).get('code', 0)} export {span['export']}"
    )
    print_attributes(span, indent + "    ")
    for event in span.get("events", []):
        print(f"{indent}    event {event['name']}")
        print_attributes(event, indent + "      ")
    for child in spans:
        if child["parentSpanId"] == span["spanId"]:
            print_tree(child, spans, origin, indent + "  ")


def show(name):
    recording = json.loads((RECORDINGS / f"{name}.json").read_text())
    spans = sorted(spans_of(recording), key=lambda span: int(span["startTimeUnixNano"]))
    ids = {span["spanId"] for span in spans}
    for span in spans:
        if span["parentSpanId"] not in ids:
            print_tree(span, spans, int(spans[0]["startTimeUnixNano"]))


sys.path += map(str, sorted(CACHE.glob("interop-*")))

if __name__ == "__main__":
    for name in sys.argv[1:]:
        show(name)
