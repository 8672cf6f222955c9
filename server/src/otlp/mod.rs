//! OpenTelemetry's protocol: a request for `/v1/traces` in either encoding, and its answer.

mod conventions;
mod json;
mod protobuf;

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;
use serde_json::{Map, Value, json};
use watchbill_entity::Timestamp;

use crate::{
    config::Limits,
    encoding::{check_parsed_size, parsed_size},
    error::{Error, Kind, Result},
    traces::{Refusals, Span},
};

const TRACE_ID_BYTES: usize = 16;
const SPAN_ID_BYTES: usize = 8;
const STATUS_OK: i32 = 1;
const STATUS_ERROR: i32 = 2;

type Attributes = Map<String, Value>;

/// A span as either encoding gives it.
struct RawSpan {
    trace_id: Vec<u8>,
    span_id: Vec<u8>,
    parent_id: Vec<u8>,
    name: String,
    start_nanos: u64,
    end_nanos: u64,
    /// With its status's message.
    failure: Option<String>,
    /// Whether its status says so. Most spans leave the status unset.
    is_ok: bool,
    attributes: Attributes,
}

fn hex_id(field: &str, id: &[u8], bytes: usize) -> Result<String, String> {
    match id.len() {
        length if length != bytes => Err(format!("{field} has {length} bytes, and needs {bytes}")),
        _ if is_unset(id) => Err(format!("{field} is all zeroes")),
        _ => Ok(hex::encode(id)),
    }
}

fn is_unset(id: &[u8]) -> bool {
    id.iter().all(|byte| *byte == 0)
}

fn time(nanos: u64) -> Option<Timestamp> {
    (nanos > 0).then(|| Timestamp::from_micros((nanos / 1_000).cast_signed()))
}

#[derive(Clone, Copy)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// `google.rpc.Status`.
#[derive(Clone, PartialEq, Message)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

impl Encoding {
    pub fn named(media_type: &str) -> Option<Self> {
        match media_type {
            "application/x-protobuf" | "application/protobuf" => Some(Self::Protobuf),
            "application/json" => Some(Self::Json),
            _ => None,
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }

    /// About how much memory reading a request takes at one time. One that would take too much is refused.
    pub fn parsed_size(self, body: &[u8], limits: &Limits) -> Result<usize> {
        let size = match self {
            Self::Protobuf => protobuf::parsed_size(body, 0),
            // JSON is parsed a span at a time, and each takes far less once it has been read.
            Self::Json => parsed_size(&String::from_utf8_lossy(body)) / 10,
        };
        check_parsed_size("the request", size, limits.parsed_body_bytes(), "body_bytes").map(|()| size)
    }

    /// Each span of a request, or its fault.
    pub fn read(self, body: &[u8], limits: &Limits, now: Timestamp) -> Result<Vec<Result<Span, String>>> {
        let (mut spans, mut room) = (Vec::new(), limits.parsed_body_bytes() / 2);
        let take = |resource: &Attributes, raw: Result<RawSpan, String>| {
            // One past the limit is enough to have the request refused.
            if spans.len() <= limits.events_per_request {
                // Arguments that there is no room to parse are left out, and the call is kept.
                let has_room = |json: &str| {
                    let size = parsed_size(json);
                    let fits = size <= room.min(limits.parsed_event_bytes());
                    room -= if fits { size } else { 0 };
                    fits
                };
                spans.push(raw.and_then(|raw| conventions::interpret(raw, resource, now, has_room)));
            }
        };
        let outcome = match self {
            Self::Protobuf => protobuf::read(body, take),
            Self::Json => json::read(body, limits.parsed_body_bytes(), take),
        };
        outcome
            .map(|()| spans)
            .map_err(|fault| Error::invalid("body", format!("is not an OTLP trace request: {fault}")))
    }

    pub fn answer(self, Refusals { count, first }: Refusals) -> Vec<u8> {
        match (self, first) {
            (Self::Protobuf, first) => {
                let partial =
                    |error_message| ExportTracePartialSuccess { rejected_spans: count, error_message };
                ExportTraceServiceResponse { partial_success: first.map(partial) }.encode_to_vec()
            }
            (Self::Json, None) => b"{}".to_vec(),
            (Self::Json, Some(message)) => {
                json!({"partialSuccess": {"rejectedSpans": count.to_string(), "errorMessage": message}})
                    .to_string()
                    .into()
            }
        }
    }

    pub fn refusal(self, error: &Error) -> Vec<u8> {
        // gRPC's numbers.
        let code = match error.kind {
            Kind::Unauthenticated => 16,
            Kind::Forbidden => 7,
            Kind::TooLarge | Kind::RateLimited => 8,
            Kind::Internal | Kind::Unavailable => 14,
            _ => 3,
        };
        match self {
            Self::Protobuf => Status { code, message: error.message.clone() }.encode_to_vec(),
            Self::Json => json!({"code": code, "message": error.message}).to_string().into(),
        }
    }
}
