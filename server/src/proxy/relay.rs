//! Takes a provider's reply to the client, with each tool call as it has been ruled on.

use std::time::Duration;

use axum::http::StatusCode;
use watchbill_base::{blocking, error::Result};
use watchbill_proxy_wire::{Api, StreamGate, Summary, Unreadable, WholeReply};

use super::{
    client::Client,
    error_response,
    judge::{self, Judge},
    record::{Recorder, Used},
    refusal,
    upstream::Reply,
};

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// After a hang-up the reply is read for this long, since its usage comes last. Then it is cut, which stops the model.
const READ_AFTER_HANG_UP: Duration = Duration::from_secs(10);
const READ_AFTER_END: Duration = Duration::from_secs(1);

fn unreadable(Unreadable(cause): Unreadable) -> String {
    format!("the provider's reply cannot be passed on, because {cause}")
}

fn broken(cause: &str) -> String {
    format!("the provider's reply broke off: {cause}")
}

pub(super) async fn whole(
    api: Api,
    mut reply: Reply,
    mut client: Client,
    mut recorder: Recorder,
    mut judge: Judge,
) {
    let read = reply.whole().await.map_err(|error| broken(&error.cause)).and_then(|body| {
        Ok((blocking::if_large(body.len(), || WholeReply::read(api, &body)).map_err(unreadable)?, body))
    });
    let (mut whole, body) = match read {
        Ok(read) => read,
        Err(fault) => {
            recorder.settle(&reply.provider, Used::Reply(&Summary::default()), Some(&fault)).await;
            client.respond(refusal(api, StatusCode::BAD_GATEWAY, "server_error", &fault));
            return;
        }
    };
    recorder.settle(&reply.provider, Used::Reply(&whole.summary), None).await;
    let clock = recorder.app().clock.clone();
    let ruled: Result<bool> = async {
        if client.has_gone() {
            return Ok(false);
        }
        judge.check(&mut whole.summary.calls).await?;
        while judge.is_holding() {
            tokio::select! {
                biased;
                () = client.hangs_up() => return Ok(false),
                decision = judge.next_decision() => judge::apply(&mut whole.summary.calls, decision?, true),
                () = clock.sleep_until(clock.now() + KEEP_ALIVE_INTERVAL) => {
                    // JSON may begin with white space.
                    client.start(reply.status, &reply.headers);
                    client.send(" ").await;
                }
            }
        }
        Ok(true)
    }
    .await;
    recorder.note_delivery(matches!(ruled, Ok(true)).then_some(&whole.summary)).await;
    match ruled {
        Ok(true) if client.is_waiting() => {
            client.respond(reply.response_with(whole.changed_body().unwrap_or(body)));
        }
        Ok(true) => client.send(reply.without_key(whole.changed_body().unwrap_or(body))).await,
        Ok(false) => {}
        Err(error) if client.is_waiting() => client.respond(error_response(api, &error)),
        Err(_) => client.abort().await,
    }
}

pub(super) async fn stream(
    api: Api,
    hides_usage: bool,
    mut reply: Reply,
    mut client: Client,
    mut recorder: Recorder,
    mut judge: Judge,
) {
    client.start(reply.status, &reply.headers);
    let (clock, mut gate) = (recorder.app().clock.clone(), StreamGate::new(api, hides_usage));
    let (mut heard_at, mut sent_at, mut hung_up_at) = (clock.now(), clock.now(), None);
    // The provider's fault ends the reading. Ours ends only the relaying, since the usage is still to come.
    let (mut is_open, mut providers_fault, mut own_fault) = (true, None, None);
    loop {
        if hung_up_at.is_none() && (client.has_gone() || own_fault.is_some()) {
            hung_up_at = Some(clock.now());
            judge.stop_waiting();
        }
        if !is_open {
            recorder.settle(&reply.provider, Used::Reply(&gate.summary), providers_fault.as_deref()).await;
        }
        if hung_up_at.is_none() {
            let mut out = Vec::new();
            if judge.is_holding() {
                gate.take_text_behind_calls(&mut out)
            } else {
                gate.take_ready(&mut out)
            }
            if !out.is_empty() {
                client.send(reply.without_key(out)).await;
                sent_at = clock.now();
            }
            if providers_fault.is_none() && judge.has_calls_to_check(&gate.summary.calls) {
                let checked = async {
                    recorder.record_text(&gate.summary).await?;
                    judge.check(&mut gate.summary.calls).await
                };
                own_fault =
                    checked.await.err().map(|error| format!("a tool call could not be checked: {error}"));
                continue;
            }
        }
        if !is_open && (providers_fault.is_some() || !judge.is_holding()) {
            break;
        }
        let patience = if gate.has_last_frame() { READ_AFTER_END } else { reply.timeout() };
        let give_up_at = hung_up_at
            .map_or(heard_at + patience, |at| Ord::min(at + READ_AFTER_HANG_UP, heard_at + patience));
        tokio::select! {
            biased;
            () = client.hangs_up(), if hung_up_at.is_none() => {}
            decision = judge.next_decision() => match decision {
                Ok(decision) => judge::apply(&mut gate.summary.calls, decision, api == Api::Chat),
                Err(error) => own_fault = Some(format!("a held call could not be waited for: {error}")),
            },
            () = clock.sleep_until(give_up_at), if is_open => {
                let cause = if hung_up_at.is_some() { "the client hung up" } else { "it timed out" };
                (is_open, providers_fault) = (false, (!gate.has_last_frame()).then(|| broken(cause)));
            }
            () = clock.sleep_until(sent_at + KEEP_ALIVE_INTERVAL), if hung_up_at.is_none() && gate.is_keeping_frames() => {
                client.send(gate.keep_alive()).await;
                sent_at = clock.now();
            }
            chunk = reply.chunk(), if is_open => {
                heard_at = clock.now();
                let read = match &chunk {
                    Ok(Some(bytes)) => gate.push(bytes).map_err(unreadable),
                    Err(error) if !gate.has_last_frame() => Err(broken(&error.cause)),
                    _ => gate.close().map_err(unreadable),
                };
                (is_open, providers_fault) = (matches!(chunk, Ok(Some(_))) && read.is_ok(), read.err());
            }
        }
    }
    let fault = own_fault.or(providers_fault).map(|fault| format!("Watchbill: {fault}"));
    recorder.note_delivery((hung_up_at.is_none() && fault.is_none()).then_some(&gate.summary)).await;
    let mut out = Vec::new();
    gate.finish(fault.as_deref(), &mut out);
    client.send(reply.without_key(out)).await;
}
