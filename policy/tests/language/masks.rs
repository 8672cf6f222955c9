use serde_json::{Value, json};
use watchbill_policy::{DigestKey, Event, Mask, Masked};

fn mask(rules: Value, args: &Value, key: &str) -> Option<Masked> {
    let event = Event::from_json(
        json!({"agent": "a", "kind": "tool_call", "tool": {"name": "t", "args": args}}),
        255,
    );
    Mask::compile(&serde_json::from_value(rules).unwrap())
        .unwrap()
        .apply(&event.unwrap(), &DigestKey::new(key))
}

fn args(masked: &Masked) -> Value {
    masked.event.tool.clone().unwrap().args.unwrap()
}

#[test]
fn patterns_find_sensitive_values_wherever_they_stand_and_nothing_else() {
    let all = json!({"patterns": ["card_number", "EMAIL", "secret"], "regexes": ["ID-[0-9]+"]});
    for (given, sensitive) in [
        (json!("pay 4111 1111 1111 1111 12 29 now"), "4111"),
        (json!("5500-0000-0000-0004"), "5500"),
        (json!([4_111_111_111_111_111_u64]), "41111111"),
        (json!({"zoë@example.com": {"n": 4_111_111_111_111_111_u64}}), "example.com"),
        (json!("<o'neil+x@mail.example.org>"), "neil"),
        (json!("Authorization: bearer abcdefghijklmnopqrstu"), "ghijkl"),
        (json!(format!("key=sk-{}", "z".repeat(20))), "zzzz"),
        (json!(["key:\\n", "k%3D", "KEY_"].map(|before| format!("{before}sk-{}", "z".repeat(20)))), "zzzz"),
        (json!("see ID-77"), "ID-"),
    ] {
        let masked = mask(all.clone(), &given, "k").unwrap();
        assert!(!json!([args(&masked), masked.paths]).to_string().contains(sensitive), "{given}");
        let mut restored = args(&masked);
        assert_eq!(
            mask(all.clone(), &restored, "k").map_or(restored.clone(), |again| args(&again)),
            restored
        );
        masked.originals.restore(&mut restored);
        assert_eq!(restored, given);
    }
    let harmless =
        json!(["4111 1111 1111 1112", "2026-03-02", 1234, "ask-me-anything-about-this-task", "a @ b"]);
    assert!(mask(all, &harmless, "k").is_none());
}

#[test]
fn a_path_masks_a_whole_value_with_a_digest_that_depends_on_the_key() {
    let rules = json!({"paths": ["tool.args.people.*.pin"]});
    let given = json!({"people": [{"pin": 1234, "name": "x"}, {"pin": 1234}, {"pin": {"a": 1}}], "pin": 5});
    let masked = mask(rules.clone(), &given, "k").unwrap();
    let people = args(&masked)["people"].take();
    assert_eq!(masked.paths, ["tool.args.people.0.pin", "tool.args.people.1.pin", "tool.args.people.2.pin"]);
    assert_eq!((&people[0]["name"], &args(&masked)["pin"]), (&json!("x"), &json!(5)));
    assert!(people[0]["pin"] == people[1]["pin"] && people[0]["pin"] != people[2]["pin"]);
    assert_ne!(args(&mask(rules, &given, "another").unwrap())["people"][0]["pin"], people[0]["pin"]);
}

#[test]
fn keys_may_hold_dots_and_an_alerts_labels_are_searched() {
    let rules = json!({"paths": ["tool.args.hosts.*.pin", "tool.args.a.b"], "patterns": ["email"]});
    let given = json!({"hosts": {"db.example.com": {"pin": 1}}, "a.b": 2, "a.bc": 3});
    assert_eq!(
        mask(rules.clone(), &given, "k").unwrap().paths,
        ["tool.args.a.b", "tool.args.hosts.db.example.com.pin"]
    );

    let alert = json!({"name": "n", "labels": {"a@example.com": "b@example.com", "plain": "kept"}});
    let event = Event::from_json(json!({"agent": "a", "kind": "alert", "alert": alert}), 255).unwrap();
    let masked =
        Mask::compile(&serde_json::from_value(rules).unwrap()).unwrap().apply(&event, &DigestKey::new("k"));
    let labels = json!(masked.unwrap().event.alert.unwrap().labels);
    assert!(!labels.to_string().contains("example") && labels["plain"] == "kept", "{labels}");
}

#[test]
fn rules_that_could_mask_nothing_are_refused() {
    for (rules, words) in [
        (json!({"paths": ["args.card"]}), "not a dotted path"),
        (json!({"paths": ["tool.args.items[0]"]}), "not a dotted path"),
        (json!({"regexes": ["(a"]}), "unclosed group"),
        (json!({"regexes": ["a*"]}), "matches empty text"),
    ] {
        assert!(Mask::compile(&serde_json::from_value(rules).unwrap()).unwrap_err().contains(words));
    }
}
