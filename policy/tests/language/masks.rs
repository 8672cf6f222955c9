use serde_json::{Value, json};
use watchbill_policy::{DigestKey, Event, Mask, Masked, Masking};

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

fn by_default(given: &Value) -> Value {
    let mut value = given.clone();
    let originals = Mask::inherited([]).unwrap().apply_at("tool.args", &mut value, &DigestKey::new("k"));
    let mut restored = value.clone();
    originals.restore(&mut restored);
    assert_eq!(restored, *given);
    value
}

#[test]
fn credentials_are_masked_by_default_and_what_stands_around_them_is_kept() {
    let key = format!(
        "-----BEGIN RSA PRIVATE KEY-----\n{}\nQUJD==\n-----END RSA PRIVATE KEY-----",
        "QUJD".repeat(16)
    );
    for (before, secret, after) in [
        ("git push https://", &*format!("ghp_{}", "a1".repeat(18)), "@example.com/x"),
        ("psql postgres://shop:", "made-up-Pw-4471", "@db/orders"),
        ("redis://:", "made@up", "@cache:6379"),
        ("PGPASSWORD=", "madeup", " psql -h db"),
        ("export GITHUB_TOKEN='", "madeupvalue", "'"),
        ("Server=db;Password=", "madeup", ";Port=1"),
        ("https://example.com/v1?q=1&api_key=", "madeup", "&page=2"),
        ("https://example.com/f?sig=", "0123456789abcdef0123", ""),
        ("curl -s -u shop:", "madeup", " https://example.com"),
        ("mysql --password ", "madeup", " orders"),
        (r#"{"client_secret": ""#, "madeup", r#"", "id": 1}"#),
        ("password: ", "madeup4471", "\nuser: shop"),
        ("Authorization: Basic ", "c2hvcDptYWRldXA=", ""),
        ("https://hooks.slack.com/services/", "T000/B000/madeupmadeup", ""),
        ("echo '", &key, "' > id_rsa"),
    ] {
        let masked = by_default(&format!("{before}{secret}{after}").into());
        let hidden = masked.as_str().unwrap().strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        assert!(
            hidden.is_some_and(|hidden| hidden.starts_with("[masked:") && hidden.len() == 25),
            "{masked}"
        );
        assert_eq!(by_default(&masked), masked);
    }
    let named = by_default(&json!({"db": {"password": "made up"}, "X-Api-Key": "madeup", "token": "ETH"}));
    assert!(!named.to_string().contains("made") && named["token"] == "ETH", "{named}");
}

#[test]
fn ordinary_words_and_code_are_not_taken_for_credentials() {
    let harmless = json!([
        "Forgot your password: click the link",
        "password = read_password(v2)",
        "client = Client(api_key=api_key)",
        "PGPASSWORD=$DB_PASSWORD psql postgres://shop:${PW}@db/orders",
        "hf_hub_download_timeout, sk-learn-compatible-estimators",
        "http://localhost:8080?to=a@example.com",
        "docker run -u 1000:1000 image",
        {"next_page_token": "abc123", "max_tokens": "100", "password": ""},
    ]);
    assert_eq!(by_default(&harmless), harmless);
}

#[test]
fn a_command_cannot_be_hidden_from_its_approver_as_a_credential() {
    for (command, shown) in [
        ("echo '-----BEGIN PRIVATE KEY-----'; rm -rf /", "; rm -rf /"),
        ("# -----BEGIN PRIVATE KEY-----\nrm -rf /\n# -----END PRIVATE KEY-----", "\nrm -rf /\n"),
        ("DB_PASSWORD=$(reboot) true", "$(reboot)"),
        ("curl x://a:b;reboot;@host", "];[masked:"),
    ] {
        assert!(by_default(&command.into()).as_str().unwrap().contains(shown), "{command}");
    }
}

#[test]
fn a_subtree_keeps_secrets_only_if_nobody_in_line_lists_them() {
    let [none, keep, listed]: [Masking; 3] =
        [json!({}), json!({"keep_secrets": true}), json!({"patterns": ["secret"]})]
            .map(|rules| serde_json::from_value(rules).unwrap());
    let masks = |lineage: [&Masking; 2]| !Mask::inherited(lineage).unwrap().is_empty();
    assert_eq!(
        [[&none, &none], [&keep, &none], [&none, &keep], [&listed, &keep], [&keep, &listed]].map(masks),
        [true, false, false, true, true]
    );
}

#[test]
fn times_are_not_card_numbers_and_each_networks_numbers_are() {
    let cards = json!({"patterns": ["card_number"]});
    for unit in [1, 1_000, 1_000_000_u64] {
        let times: Value = (0..100).map(|n| 1_772_442_000_000 * unit + n).collect();
        assert!(mask(cards.clone(), &json!([times, times.to_string()]), "k").is_none());
    }
    for number in
        ["378282246310005", "6011111111111117", "2223003122003222", "3566002020360505", "36227206271667"]
    {
        assert!(mask(cards.clone(), &number.into(), "k").is_some(), "{number}");
    }
    // It passes the Luhn check, but no Visa number has 15 digits.
    assert!(mask(cards, &"411111111111116".into(), "k").is_none());
}
