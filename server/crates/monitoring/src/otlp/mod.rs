//! The OpenTelemetry protocol (OTLP): decodes `/v1/traces` requests in protobuf or JSON, and encodes the responses.

mod arguments;
mod attributes;
mod conventions;
mod json;
mod messages;
mod protobuf;
mod results;
mod roles;
mod spellings;

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;
use serde_json::{Map, Value, json};
use watchbill_base::{
    config::{Config, Limits},
    encoding::{check_parsed_size, parsed_size},
    error::{Error, Kind, Result},
};
use watchbill_entity::Timestamp;

use crate::traces::{RejectedSpans, Span};

const TRACE_ID_BYTES: usize = 16;
const SPAN_ID_BYTES: usize = 8;
const STATUS_OK: i32 = 1;
const STATUS_ERROR: i32 = 2;

type Attributes = Map<String, Value>;

/// A span as decoded from either encoding, before its attributes are interpreted.
struct RawSpan {
    trace_id: Vec<u8>,
    span_id: Vec<u8>,
    parent_id: Vec<u8>,
    name: String,
    /// The name of the instrumentation.
    scope: String,
    start_nanos: u64,
    end_nanos: u64,
    /// The status message, if the status is an error.
    failure: Option<String>,
    /// Whether the status is explicitly OK. Most spans leave it unset.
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

/// Every span of a scope gets a copy of its name, so a long one is cut.
fn scope_name(name: &str) -> String {
    watchbill_policy::clip(name, 100).into_owned()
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

    /// Estimates the peak memory needed to decode a request, and fails if that exceeds the limit.
    pub fn parsed_size(self, body: &[u8], limits: &Limits) -> Result<usize> {
        let size = match self {
            Self::Protobuf => protobuf::parsed_size(body, 0),
            // JSON is parsed one span at a time, and a span takes far less memory once it has been converted.
            Self::Json => parsed_size(&String::from_utf8_lossy(body)) / 10,
        };
        check_parsed_size("the request", size, limits.parsed_body_bytes(), "body_bytes").map(|()| size)
    }

    /// Decodes a request into a span, or an error, for each span in it. Messages and results are passed over unless
    /// `reads_content`.
    pub fn read(
        self,
        body: &[u8],
        config: &Config,
        now: Timestamp,
        reads_content: bool,
    ) -> Result<Vec<Result<Span, String>>> {
        let limits = &config.limits;
        let mut spans = Vec::new();
        let mut room = limits.parsed_body_bytes() / 2;
        let take = |resource: &Attributes, raw: Result<RawSpan, String>| {
            // One past the limit is enough to have the request refused.
            if spans.len() <= limits.events_per_request {
                // Arguments that exceed the memory budget are left out, but the call is kept.
                let has_room = |json: &str| {
                    let size = parsed_size(json);
                    let fits = size <= room.min(limits.parsed_event_bytes());
                    room -= if fits { size } else { 0 };
                    fits
                };
                spans.push(raw.and_then(|raw| {
                    conventions::interpret(raw, resource, config, now, reads_content, has_room)
                }));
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

    pub fn answer(self, RejectedSpans { count, first }: RejectedSpans) -> Vec<u8> {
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
        // gRPC status codes.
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
