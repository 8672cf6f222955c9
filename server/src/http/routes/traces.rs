//! The OTLP/HTTP endpoint that receives traces.

use axum::{
    extract::{FromRequest, Request, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use watchbill_base::{
    auth::{Caller, Permission},
    blocking,
    error::{Error, Kind, Result},
};
use watchbill_monitoring::{otlp::Encoding, traces};
use watchbill_pipeline::rejected::{InputKind, record_refusal};

use crate::http::{
    Services,
    extract::{RawBody, media_types, reservation_of},
};

pub async fn export(State(services): State<Services>, caller: Result<Caller>, request: Request) -> Response {
    let named = media_types(request.headers(), CONTENT_TYPE).find_map(|name| Encoding::named(&name));
    let taking = async {
        let caller = caller.as_ref().map_err(Error::clone)?;
        caller.require(Permission::ActAsAgent)?;
        let encoding = named.ok_or_else(|| {
            Error::invalid("Content-Type", "must be application/x-protobuf or application/json")
        })?;
        let reservation = reservation_of(&request)?;
        let RawBody(body) = RawBody::from_request(request, &services).await?;
        let limits = &caller.app.config.limits;
        let reads_content =
            services.pipeline.rules().latest(&caller.app).await?.captures_within(caller.scope);
        let spans = blocking::if_large(body.len(), || {
            reservation.raise_to_parsed(encoding.parsed_size(&body, limits)?)?;
            encoding.read(&body, &caller.app.config, caller.app.clock.now(), reads_content)
        })?;
        traces::take(&services.pipeline, caller, spans).await
    };
    let outcome = taking.await;
    if let Ok(caller) = &caller {
        record_refusal(caller, InputKind::Span, outcome.as_ref().err()).await;
    }
    let encoding = named.unwrap_or(Encoding::Json);
    let content_type = [(CONTENT_TYPE, encoding.media_type())];
    match outcome {
        Ok(refusals) => (content_type, encoding.answer(refusals)).into_response(),
        Err(mut error) => {
            // An OTLP exporter drops its batch on a 500 but retries on a 503, so report internal errors as 503.
            if error.kind == Kind::Internal {
                error = Error::unavailable(&error.message);
            }
            error.respond_with((content_type, encoding.refusal(&error)))
        }
    }
}
