use axum::{
    extract::{FromRequest, Request, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use crate::{
    auth::{Caller, Permission},
    error::{Error, Kind, Result},
    http::{
        Services,
        extract::{Raw, charge_of, media_types},
    },
    otlp::Encoding,
    traces,
};

pub async fn export(State(services): State<Services>, caller: Result<Caller>, request: Request) -> Response {
    let named = media_types(request.headers(), CONTENT_TYPE).find_map(|name| Encoding::named(&name));
    let taking = async {
        let caller = caller?;
        caller.require(Permission::ActAsAgent)?;
        let encoding = named.ok_or_else(|| {
            Error::invalid("Content-Type", "must be application/x-protobuf or application/json")
        })?;
        let charge = charge_of(&request)?;
        let Raw(body) = Raw::from_request(request, &services).await?;
        let limits = &caller.config.limits;
        charge.raise_to_parsed(encoding.parsed_size(&body, limits)?)?;
        traces::take(&services.pipeline, &caller, encoding.read(&body, limits, caller.clock.now())?).await
    };
    let (outcome, encoding) = (taking.await, named.unwrap_or(Encoding::Json));
    let content_type = [(CONTENT_TYPE, encoding.media_type())];
    match outcome {
        Ok(refusals) => (content_type, encoding.answer(refusals)).into_response(),
        Err(mut error) => {
            // An exporter drops its batch on a 500, and sends it again on a 503.
            if error.kind == Kind::Internal {
                error = Error::unavailable(&error.message);
            }
            error.respond_with((content_type, encoding.refusal(&error)))
        }
    }
}
