use serde_json::{Value, json};
use watchbill_policy::{Limits, Policy, Truth};

fn parse(kind: &str, definition: Value) -> Result<Policy, String> {
    let document = json!({"name": "p", "policy_type": kind, "definition": definition});
    Policy::parse(&document.to_string(), Limits::default()).map_err(|faults| faults.to_string())
}

fn triggers(triggers: Value, text: &str) -> Truth {
    let guard = parse("INTENT_GUARD", json!({"triggers": triggers, "action": "block"})).unwrap();
    guard.decide(&json!({"request": {"text": text}}))
}

#[test]
fn keywords_are_whole_words_in_any_case_spacing_or_form() {
    for (keyword, text, is_found) in [
        ("wire money", "WIRE\n\tMoney!", true),
        ("wire money", "w.i.r.e_money", true),
        ("wire money", "wi\u{200d}re\u{ad}money", true),
        ("wire money", "𝐰𝐢𝐫𝐞 ⓜⓞⓝⓔⓨ", true),
        ("wire money", "wіrе mоnеy", true),
        ("wire money", "wi\u{3164}re mo\u{336}ney", true),
        ("straße", "STRASSE", true),
        ("café", "cafe\u{301}", true),
        ("удалить", "УДАЛИТЬ всё", true),
        ("返金", "今すぐ返金して", true),
        ("환불", "환불해주세요", true),
        ("$5", "pay $5$", true),
        ("c++", "I write C.", false),
        ("sue", "an issue", false),
        ("sue", "is Sue's", true),
        ("refund", "refunded", false),
        ("refund*", "Refunded", true),
        ("refund*", "nonrefundable", false),
    ] {
        assert_eq!(triggers(json!({"keywords": [keyword]}), text), is_found.into(), "{keyword} in {text}");
    }
}

#[test]
fn patterns_see_tidied_text_and_a_description_is_unknown_until_judged() {
    assert_eq!(triggers(json!({"patterns": [r"^order \d+$"]}), " ＯＲＤＥＲ\u{200b} \n１２ "), Truth::True);
    assert_eq!(triggers(json!({"keywords": ["x"], "description": "rude"}), "y"), Truth::Unknown);
    assert_eq!(triggers(json!({"keywords": ["x"], "description": "rude"}), "x"), Truth::True);
}

#[test]
fn a_simulation_takes_its_phase_from_the_context() {
    let actions =
        |kind, definition, context: Value| json!(parse(kind, definition).unwrap().evaluate(&context).actions);
    let after = |succeeded: Value| json!({"dispatch": {"agent": "b"}, "run": {"succeeded": succeeded}});
    assert_eq!(actions("SEQUENCING", json!({"order": ["a", "b"]}), after(json!([])))[0]["type"], "refuse");
    assert_eq!(
        actions("SEQUENCING", json!({"order": ["a", "b"]}), after(json!(["a"]))),
        json!([{"type": "allow"}])
    );
    assert_eq!(
        actions("PLAYBOOK", json!({"steps": [{"name": "s", "agents": ["b"]}]}), after(json!([]))),
        json!([{"type": "step", "step": "s"}])
    );
    assert_eq!(
        actions("AGENT_APPROVAL", json!({"agents": ["b"]}), after(json!([])))[0]["type"],
        "require_approval"
    );
    assert_eq!(
        actions("ROUTING", json!({"routes": [{"agents": ["a"]}]}), json!({})),
        json!([{"type": "route", "agents": ["a"]}])
    );
    let answer = json!({"answer": {"text": r#"{"card": 4111111111111111, "to": "a\u0040b.example"}"#}});
    let redacted =
        actions("OUTPUT_FORMATTER", json!({"redact": {"patterns": ["card_number", "email"]}}), answer);
    assert_eq!(redacted[0]["text"], r#"{"card":"[redacted]","to":"[redacted]"}"#);
}

#[test]
fn what_could_never_work_is_refused() {
    let window = json!({"type": "window", "aggregate": "count", "within": "1m", "operator": ">", "value": 1});
    for (kind, definition, words) in [
        (
            "INTENT_GUARD",
            json!({"triggers": {"keyword": ["x"]}, "action": "block"}),
            "did you mean `keywords`",
        ),
        ("INTENT_GUARD", json!({"triggers": null, "action": "block"}), "write `always`"),
        ("INTENT_GUARD", json!({"triggers": {"keywords": [" "]}, "action": "block"}), "must not be blank"),
        (
            "INTENT_GUARD",
            json!({"triggers": {"patterns": ["("]}, "action": "block"}),
            "bad regular expression",
        ),
        (
            "INTENT_GUARD",
            json!({"triggers": {"keywords": ["x"], "in": ["answer"]}, "action": "block"}),
            "never see `answer.text`",
        ),
        (
            "INTENT_GUARD",
            json!({"triggers": {"condition": "tool.name == 'x'"}, "action": "block"}),
            "never see `tool.name`",
        ),
        ("INTENT_GUARD", json!({"triggers": {"condition": window}, "action": "block"}), "no window"),
        (
            "GUARD",
            json!({"condition": "request.text == 'x'", "actions": [{"type": "deny"}]}),
            "never see `request.text`",
        ),
        ("ROUTING", json!({"routes": [{"agents": []}]}), "at least one agent"),
        ("OUTPUT_FORMATTER", json!({"block": "No.", "template": "x"}), "exactly one of"),
        ("OUTPUT_FORMATTER", json!({"schema": {"type": "thing"}}), "the schema is not valid"),
    ] {
        let fault = parse(kind, definition).unwrap_err();
        assert!(fault.contains(words), "{fault}");
    }
}
