//! What must hold for any input. The fuzzer looks for exceptions, and the tests run it on their own inputs.

use serde_json::json;
use watchbill_proxy_wire::{Api, Call, Changes, Request, Ruling, StreamGate, WholeReply};

pub const APIS: [(&str, Api); 3] =
    [("chat", Api::Chat), ("responses", Api::Responses), ("messages", Api::Messages)];

/// What the client gets of a stream that comes in these chunks, and the calls that were found. `None` in place of the
/// calls if the stream was unreadable.
pub fn relay<'a>(
    api: Api,
    chunks: impl IntoIterator<Item = &'a [u8]>,
    rule: impl Fn(&Call) -> Ruling,
) -> (Vec<u8>, Option<Vec<Call>>) {
    let (mut gate, mut out) = (StreamGate::new(api, false), Vec::new());
    let mut step = |gate: &mut StreamGate| {
        for call in gate.summary.calls.iter_mut().filter(|call| call.is_whole && call.ruling.is_none()) {
            call.ruling = Some(rule(call));
        }
        gate.take_ready(&mut out);
    };
    let read = chunks.into_iter().try_for_each(|chunk| gate.push(chunk).map(|()| step(&mut gate)));
    let read = read.and_then(|()| gate.close()).map(|()| step(&mut gate));
    gate.finish(read.as_ref().err().map(|fault| fault.0), &mut out);
    (out, read.ok().map(|()| gate.summary.calls))
}

pub fn deny(_: &Call) -> Ruling {
    Ruling::Deny("No.".to_owned())
}

/// `parser` is the name of an API, for its replies, or `request`.
pub fn check(parser: &str, bytes: &[u8]) {
    match APIS.iter().find(|(name, _)| *name == parser) {
        Some((_, api)) => reply(*api, bytes),
        None => APIS.iter().for_each(|(_, api)| request(*api, &String::from_utf8_lossy(bytes))),
    }
}

fn reply(api: Api, bytes: &[u8]) {
    let (allowed, calls) = relay(api, bytes.chunks(7), |_| Ruling::Allow);
    assert!(calls.is_none() || allowed == bytes, "an allowed stream has changed");
    let (denied, _) = relay(api, bytes.chunks(7), deny);
    // A client that reads what is left as we do must find no call in it.
    let left = relay(api, [&denied[..]], deny).1.unwrap_or_default();
    assert!(left.is_empty(), "a denied call is left in {}", String::from_utf8_lossy(&denied));
    relay(api, [bytes], |_| Ruling::Edit(json!({"amount": 1})));

    if let Ok(mut whole) = WholeReply::read(api, bytes) {
        whole.summary.calls.iter_mut().for_each(|call| call.ruling = Some(deny(call)));
        let left = WholeReply::read(api, &whole.changed_body().unwrap_or(bytes.to_vec()));
        assert!(left.is_ok_and(|left| left.summary.calls.is_empty()));
    }
}

fn request(api: Api, body: &str) {
    let Ok(request) = Request::read(api, body) else { return };
    drop((request.history.earlier_entries(), request.history.new_entries()));
    let changed = request.body(&Changes {
        output_limit: Some(20),
        is_openais_own: true,
        denied_calls: &["c".to_owned()],
    });
    // The added field may clash with one in other letters, which is refused.
    assert!(
        Request::read(api, &changed).is_ok_and(|again| again.model == request.model)
            || changed.len() > body.len()
    );
}
