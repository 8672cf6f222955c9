//! Reads OTLP's JSON encoding. The `opentelemetry_proto` reader is not used, because it refuses forms that real
//! exporters send, and fails a whole batch over one bad span.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use watchbill_base::{encoding, validate};

use super::{
    Attributes, RawSpan, SPAN_ID_BYTES, STATUS_ERROR, STATUS_OK, TRACE_ID_BYTES, attributes::add_event,
    scope_name,
};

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
struct Named {
    name: Option<String>,
}

#[derive(Deserialize)]
struct Scope<'a> {
    scope: Option<Named>,
    #[serde(borrow)]
    spans: Option<Vec<&'a RawValue>>,
}

/// Passes each span, with its resource's attributes, to `take`. A span or resource that would need more than
/// `max_bytes` of memory is not parsed.
pub(super) fn read(
    body: &[u8],
    max_bytes: usize,
    mut take: impl FnMut(&Attributes, Result<RawSpan, String>),
) -> Result<(), String> {
    let text = encoding::decode_text(body).map_err(|fault| format!("it {fault}"))?;
    let text = watchbill_policy::replace_lone_surrogates(&text);
    if !text.trim_start().starts_with('{') {
        return Err("it is no JSON object".to_owned());
    }
    let request: Request =
        serde_json::from_str(&text).map_err(|cause| validate::storable_text(&cause.to_string()))?;
    let parse = |part: &RawValue| match encoding::parsed_size(part.get()) > max_bytes {
        true => Err("it holds too many values (limits.body_bytes)".to_owned()),
        false => {
            serde_json::from_str::<Value>(part.get()).map_err(|cause| format!("it cannot be read: {cause}"))
        }
    };
    for group in request.resource_spans.into_iter().flatten() {
        let resource = attributes(&group.resource.map(parse).transpose()?.unwrap_or_default()["attributes"]);
        for Scope { scope, spans } in group.scope_spans.into_iter().flatten() {
            let scope = scope_name(&scope.and_then(|scope| scope.name).unwrap_or_default());
            for sent in spans.into_iter().flatten() {
                take(&resource, parse(sent).and_then(|sent| span(&sent, &scope)));
            }
        }
    }
    Ok(())
}

fn span(sent: &Value, scope: &str) -> Result<RawSpan, String> {
    let mut own = attributes(&sent["attributes"]);
    for event in sent["events"].as_array().into_iter().flatten() {
        add_event(&mut own, event["name"].as_str().unwrap_or_default(), attributes(&event["attributes"]));
    }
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
        scope: scope.to_owned(),
        attributes: own,
    })
}

/// Decodes an id from hex, as OTLP specifies, or from base64, as protobuf's standard JSON has it. The length tells
/// the two apart.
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_is_hex_or_base64() {
        let read = |text: &str| id(&json!({"spanId": text}), "spanId", 8);
        assert_eq!(read("00000000000000fF").unwrap(), [0, 0, 0, 0, 0, 0, 0, 255]);
        assert_eq!(read("AAAAAAAAAP8="), read("00000000000000ff"));
        assert_eq!(read("ff").unwrap_err(), "spanId must be 16 hex digits");
    }

    #[test]
    fn typed_attributes_become_plain_json() {
        let sent = json!([
            {"key": "count", "value": {"intValue": "7"}},
            {"key": "list", "value": {"arrayValue": {"values": [{"boolValue": true}, {"doubleValue": "NaN"}]}}},
        ]);
        assert_eq!(Value::from(attributes(&sent)), json!({"count": 7, "list": [true, null]}));
    }
}
