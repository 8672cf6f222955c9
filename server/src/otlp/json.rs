//! The library's own reader refuses forms that exporters send, and a whole batch over one span.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Attributes, RawSpan, SPAN_ID_BYTES, STATUS_ERROR, STATUS_OK, TRACE_ID_BYTES};
use crate::{encoding, validate};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    #[serde(borrow, alias = "resource_spans")]
    resource_spans: Option<Vec<Group<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group<'a> {
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(borrow, alias = "scope_spans")]
    scope_spans: Option<Vec<Scope<'a>>>,
}

#[derive(Deserialize)]
struct Scope<'a> {
    #[serde(borrow)]
    spans: Option<Vec<&'a RawValue>>,
}

/// No span or resource is parsed that would take more than `most_bytes`.
pub(super) fn read(
    body: &[u8],
    most_bytes: usize,
    mut take: impl FnMut(&Attributes, Result<RawSpan, String>),
) -> Result<(), String> {
    let text = encoding::decode_text(body).map_err(|fault| format!("it {fault}"))?;
    let text = encoding::mend_surrogates(&text);
    if !text.trim_start().starts_with('{') {
        return Err("it is no JSON object".to_owned());
    }
    let request: Request =
        serde_json::from_str(&text).map_err(|cause| validate::remark(&cause.to_string()))?;
    let parse = |part: &RawValue| match encoding::parsed_size(part.get()) > most_bytes {
        true => Err("it holds too many values (limits.body_bytes)".to_owned()),
        false => {
            serde_json::from_str::<Value>(part.get()).map_err(|cause| format!("it cannot be read: {cause}"))
        }
    };
    for group in request.resource_spans.into_iter().flatten() {
        let resource = attributes(&group.resource.map(parse).transpose()?.unwrap_or_default()["attributes"]);
        for sent in group.scope_spans.into_iter().flatten().flat_map(|scope| scope.spans).flatten() {
            let sent = parse(sent);
            take(&resource, sent.and_then(|sent| span(&sent)));
        }
    }
    Ok(())
}

fn span(sent: &Value) -> Result<RawSpan, String> {
    let code = &sent["status"]["code"];
    let has_failed = *code == STATUS_ERROR || code == "STATUS_CODE_ERROR";
    Ok(RawSpan {
        trace_id: id(sent, "traceId", TRACE_ID_BYTES)?,
        span_id: id(sent, "spanId", SPAN_ID_BYTES)?,
        parent_id: id(sent, "parentSpanId", SPAN_ID_BYTES)?,
        name: sent["name"].as_str().unwrap_or_default().to_owned(),
        start_nanos: nanos(sent, "startTimeUnixNano")?,
        end_nanos: nanos(sent, "endTimeUnixNano")?,
        is_ok: *code == STATUS_OK || *code == "STATUS_CODE_OK",
        failure: has_failed.then(|| sent["status"]["message"].as_str().unwrap_or_default().to_owned()),
        attributes: attributes(&sent["attributes"]),
    })
}

/// Hex, as the protocol says; or base64, as protobuf's own JSON has it. Their lengths differ.
fn id(sent: &Value, field: &str, bytes: usize) -> Result<Vec<u8>, String> {
    let decoded = match &sent[field] {
        Value::Null => Some(Vec::new()),
        Value::String(text) if text.len() == 2 * bytes || text.is_empty() => hex::decode(text).ok(),
        Value::String(text) => BASE64_STANDARD
            .decode(text)
            .or_else(|_| BASE64_URL_SAFE.decode(text))
            .ok()
            .filter(|id| id.len() == bytes),
        _ => None,
    };
    decoded.ok_or_else(|| format!("{field} must be {} hex digits", 2 * bytes))
}

fn nanos(sent: &Value, field: &str) -> Result<u64, String> {
    let given = number(&sent[field]);
    let nanos = given.as_u64().or(given.as_f64().filter(|nanos| *nanos >= 0.0).map(|nanos| nanos as u64));
    nanos
        .or(sent[field].is_null().then_some(0))
        .ok_or_else(|| format!("{field} must be a count of nanoseconds"))
}

/// Numbers may be written as text. One that is not finite becomes null.
fn number(sent: &Value) -> Value {
    match sent {
        Value::Number(_) => sent.clone(),
        Value::String(text) => text.parse().map_or(Value::Null, Value::Number),
        _ => Value::Null,
    }
}

fn attributes(pairs: &Value) -> Attributes {
    let pair = |pair: &Value| Some((pair["key"].as_str()?.to_owned(), value(&pair["value"])));
    pairs.as_array().into_iter().flatten().filter_map(pair).collect()
}

fn value(any: &Value) -> Value {
    let typed = |(kind, inner): (&String, &Value)| match kind.as_str() {
        _ if inner.is_null() => None,
        "stringValue" | "boolValue" | "bytesValue" => Some(inner.clone()),
        "intValue" | "doubleValue" => Some(number(inner)),
        "arrayValue" => Some(inner["values"].as_array().into_iter().flatten().map(value).collect()),
        "kvlistValue" => Some(attributes(&inner["values"]).into()),
        _ => None,
    };
    any.as_object().into_iter().flatten().find_map(typed).unwrap_or_default()
}
