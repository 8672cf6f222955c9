use std::fs;

use serde_json::{Value, json};
use watchbill_proxy_wire::{Api, Call, Ruling, StreamGate};

use crate::checks::{APIS, check, deny, relay};

/// Each API's kept stream says "Héllo 👋", and then calls `lookup` and `refund`.
fn stream(api: &str) -> String {
    fs::read_to_string(format!("{}/tests/inputs/{api}/two-calls", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn events(bytes: &[u8]) -> Vec<Value> {
    let text = str::from_utf8(bytes).unwrap();
    text.split(['\r', '\n'])
        .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
        .collect()
}

fn calls_in(api: Api, bytes: &[u8]) -> Vec<(String, Value)> {
    let calls = relay(api, [bytes], |_| Ruling::Allow).1.unwrap();
    calls.into_iter().map(|call| (call.name, call.args.unwrap())).collect()
}

fn only_refund(ruling: Ruling) -> impl Fn(&Call) -> Ruling {
    move |call| if call.name == "refund" { ruling.clone() } else { Ruling::Allow }
}

#[test]
fn where_a_stream_is_cut_makes_no_difference() {
    let mut dice = fastrand::Rng::with_seed(std::env::var("SEED").map_or(7420, |seed| seed.parse().unwrap()));
    for ((name, api), ending) in
        APIS.into_iter().flat_map(|api| ["\n", "\r\n", "\r"].map(|ending| (api, ending)))
    {
        let bytes = stream(name).replace('\n', ending).into_bytes();
        for ruling in [Ruling::Allow, Ruling::Deny("No.".to_owned()), Ruling::Edit(json!({"amount": 5}))] {
            let (whole, _) = relay(api, [&bytes[..]], only_refund(ruling.clone()));
            assert_eq!(whole == bytes, ruling == Ruling::Allow);
            for longest in [1, 2, 3, 5, 17, 100, 1_000] {
                let mut rest = &bytes[..];
                let chunks = std::iter::from_fn(|| {
                    (!rest.is_empty())
                        .then(|| rest.split_off(..dice.usize(1..=longest).min(rest.len())).unwrap())
                });
                let (cut, _) = relay(api, chunks, only_refund(ruling.clone()));
                assert_eq!(events(&cut), events(&whole), "{name} {ruling:?}");
                assert!(ruling != Ruling::Allow || cut == bytes);
            }
        }
    }
}

#[test]
fn a_denied_call_is_text_and_an_edited_one_has_its_new_arguments() {
    let lookup = ("lookup".to_owned(), json!({"order": "é7"}));
    for (name, api) in APIS {
        let bytes = stream(name).into_bytes();
        let (edited, _) = relay(api, [&bytes[..]], only_refund(Ruling::Edit(json!({"amount": 5}))));
        assert_eq!(calls_in(api, &edited), [lookup.clone(), ("refund".to_owned(), json!({"amount": 5}))]);
        let (denied, _) = relay(api, [&bytes[..]], only_refund(Ruling::Deny("Too much.".to_owned())));
        assert_eq!(calls_in(api, &denied), std::slice::from_ref(&lookup));
        for out in [&edited, &denied].map(|out| String::from_utf8_lossy(out)) {
            assert!(!out.contains("900") && out.contains("llo 👋"), "{out}");
        }
        assert!(String::from_utf8_lossy(&denied).contains("Watchbill denied the call of refund: Too much."));

        let none = String::from_utf8(relay(api, [&bytes[..]], deny).0).unwrap();
        assert!(!none.contains("tool_") && !none.contains("function_call"), "{none}");
        let numbers = Vec::from_iter(
            events(none.as_bytes()).iter().filter_map(|event| event["sequence_number"].as_u64()),
        );
        assert_eq!(numbers, Vec::from_iter(0..numbers.len() as u64));
    }
}

#[test]
fn text_goes_at_once_and_no_part_of_a_call_goes_before_its_ruling() {
    for (name, api) in APIS {
        let (mut gate, mut out) = (StreamGate::new(api, false), Vec::new());
        for frame in stream(name).split_inclusive("\n\n") {
            gate.push(frame.as_bytes()).unwrap();
            gate.take_ready(&mut out);
            assert!(!frame.contains(":\"llo 👋") || out.ends_with(frame.as_bytes()));
        }
        let (mut at_once, mut same) = (StreamGate::new(api, false), Vec::new());
        at_once.push(stream(name).as_bytes()).unwrap();
        at_once.take_ready(&mut same);
        assert_eq!(same, out);
        let out = String::from_utf8(out).unwrap();
        assert!(out.contains("llo 👋") && !out.contains("lookup") && !out.contains("refund"), "{out}");
        assert_eq!((&*gate.summary.text, gate.summary.has_final_usage), ("Héllo 👋", true));
    }
}

#[test]
fn a_stream_that_breaks_off_or_is_garbled_lets_no_denied_call_through() {
    for (name, api) in APIS {
        let bytes = stream(name).into_bytes();
        for place in (0..bytes.len()).step_by(3) {
            let garbled = [&bytes[..place], b"\"", &bytes[place..]].concat();
            for broken in [&bytes[..place], &garbled] {
                let out = relay(api, [broken], deny).0;
                assert!(!String::from_utf8_lossy(&out).contains("900"), "{name} at {place}");
            }
        }
    }
}

#[test]
fn arguments_that_clients_could_read_in_two_ways_are_unreadable() {
    for (name, api, from, to) in [
        ("chat", Api::Chat, "900}", "900"),
        (
            "messages",
            Api::Messages,
            r#""name":"refund","input":{}"#,
            r#""name":"refund","input":{"amount":1}"#,
        ),
        ("responses", Api::Responses, r#""delta":"900}""#, r#""delta":"901}""#),
    ] {
        let calls = relay(api, [stream(name).replace(from, to).as_bytes()], deny).1.unwrap();
        assert_eq!(Vec::from_iter(calls.iter().map(|call| call.args.is_some())), [true, false], "{name}");
    }
}

#[test]
fn calls_are_told_apart_however_a_server_numbers_them() {
    let frame = |delta: Value| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
    for head in [json!({"id": ""}), json!({"id": "1", "index": 0}), json!({})] {
        let call = |name: &str, arguments: &str| {
            let mut call = head.clone();
            call["function"] = json!({"name": name, "arguments": arguments});
            frame(json!({"tool_calls": [call], "function_call": {"name": "", "arguments": ""}}))
        };
        let stream =
            [call("lookup", ""), call("refund", "{}"), call("refund", "{}"), "data: [DONE]\n\n".to_owned()]
                .concat();
        let names = Vec::from_iter(calls_in(Api::Chat, stream.as_bytes()).into_iter().map(|(name, _)| name));
        assert_eq!(names, ["lookup", "refund", "refund"], "{head}");
    }
    // As llama.cpp sends them.
    let mut bare = stream("responses");
    for place in 1..=2 {
        bare = (bare
            .replace(&format!(r#""output_index":{place},"#), "")
            .replace(&format!(r#""id":"fc_{place}","#), ""))
        .replace(&format!("fc_{place}"), &format!("call_{place}"));
    }
    assert_eq!(
        calls_in(Api::Responses, bare.as_bytes()),
        calls_in(Api::Responses, stream("responses").as_bytes())
    );
    check("responses", bare.as_bytes());
}

#[test]
fn each_input_of_the_fuzzer_passes_its_checks() {
    for parser in ["chat", "responses", "messages", "request"] {
        for file in fs::read_dir(format!("{}/tests/inputs/{parser}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            check(parser, &fs::read(file.unwrap().path()).unwrap());
        }
    }
}
