//! Reads OTLP's protobuf encoding.

use base64::prelude::{BASE64_STANDARD, Engine};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{AnyValue, KeyValue, any_value},
};
use prost::{
    Message,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use serde_json::Value;

use super::{Attributes, RawSpan, STATUS_ERROR, STATUS_OK, attributes::add_event, scope_name};

pub(super) fn read(
    body: &[u8],
    mut take: impl FnMut(&Attributes, Result<RawSpan, String>),
) -> Result<(), String> {
    let request = ExportTraceServiceRequest::decode(body)
        .map_err(|cause| watchbill_base::validate::storable_text(&cause.to_string()))?;
    for group in request.resource_spans {
        let resource = attributes(group.resource.unwrap_or_default().attributes);
        let spans = group.scope_spans.into_iter().flat_map(|of_scope| {
            let scope = scope_name(&of_scope.scope.unwrap_or_default().name);
            of_scope.spans.into_iter().map(move |span| (scope.clone(), span))
        });
        for (scope, span) in spans {
            let mut raw = RawSpan {
                scope,
                trace_id: span.trace_id,
                span_id: span.span_id,
                parent_id: span.parent_span_id,
                name: span.name,
                start_nanos: span.start_time_unix_nano,
                end_nanos: span.end_time_unix_nano,
                is_ok: span.status.as_ref().is_some_and(|status| status.code == STATUS_OK),
                failure: span
                    .status
                    .filter(|status| status.code == STATUS_ERROR)
                    .map(|status| status.message),
                attributes: attributes(span.attributes),
            };
            for event in span.events {
                add_event(&mut raw.attributes, &event.name, attributes(event.attributes));
            }
            take(&resource, Ok(raw));
        }
    }
    Ok(())
}

/// Estimates the memory that a message takes once decoded; an empty span of 2 bytes takes about 300. There is no
/// schema here, so a string is counted as a nested message as far as it parses as one.
pub(super) fn parsed_size(mut message: &[u8], depth: usize) -> usize {
    const SPAN_DEPTH: usize = 3;
    // prost refuses what is nested deeper.
    const MAX_DEPTH: usize = 100;
    let mut size = 0;
    while let Ok((tag, wire_type)) = decode_key(&mut message) {
        if wire_type == WireType::LengthDelimited && depth < MAX_DEPTH {
            let length = decode_varint(&mut message).ok().and_then(|length| usize::try_from(length).ok());
            let Some((inner, rest)) = length.and_then(|length| message.split_at_checked(length)) else {
                break;
            };
            size += if depth < SPAN_DEPTH { 320 } else { 32 } + parsed_size(inner, depth + 1);
            message = rest;
        } else if skip_field(wire_type, tag, &mut message, DecodeContext::default()).is_err() {
            break;
        }
    }
    size
}

fn attributes(pairs: Vec<KeyValue>) -> Attributes {
    pairs.into_iter().map(|pair| (pair.key, pair.value.map_or(Value::Null, value))).collect()
}

/// A number that is not finite becomes null.
fn value(any: AnyValue) -> Value {
    match any.value {
        Some(any_value::Value::StringValue(text)) => text.into(),
        Some(any_value::Value::BoolValue(truth)) => truth.into(),
        Some(any_value::Value::IntValue(number)) => number.into(),
        Some(any_value::Value::DoubleValue(number)) => number.into(),
        Some(any_value::Value::ArrayValue(list)) => list.values.into_iter().map(value).collect(),
        Some(any_value::Value::KvlistValue(list)) => attributes(list.values).into(),
        Some(any_value::Value::BytesValue(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        Some(any_value::Value::StringValueStrindex(_)) | None => Value::Null,
    }
}
