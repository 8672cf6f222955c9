use std::time::Duration;

use serde_json::json;
use watchbill_policy::{Limits, Policy, read_value};

use crate::{compare, composite, parse};

const VALID: &str = "name: p
policy_type: INTERVENTION
definition:
  condition: {type: field_comparison, field: metrics.load, operator: '>', value: 1}
  actions: [{type: alert}]
";

/// Each case is an edit of [`VALID`], the text that the fault must point at, and its words.
#[test]
fn a_fault_is_reported_where_it_stands_with_a_suggestion() {
    let comparison = "metrics.load, operator: '>', value: 1";
    let cases = [
        ("condition:", "conditon:", "conditon", "unknown key `conditon` (did you mean `condition`?)"),
        ("name: p\n", "name: p\nname: q\n", "name: q", "duplicate key `name`"),
        ("name: p", "name: 1.10", "1.10", "expected text, found a number (put it in quotes)"),
        ("name: p", "name: ''", "''", "the name must be 1 to 255"),
        ("INTERVENTION", "INTERVENSION", "INTERVENSION", "did you mean `INTERVENTION`?"),
        ("field_comparison", "comparison", "comparison", "unknown condition type"),
        ("metrics.load", "agent.anomaly_scor", "agent.anom", "did you mean `agent.anomaly_score`?"),
        ("metrics.load", "tool_nmae", "tool_nmae", "did you mean `tool.name`?"),
        ("metrics.load", "'tool.args.a[0]'", "'tool", "is not a field path"),
        ("'>'", "'=>'", "'=>'", "unknown operator `=>`"),
        ("value: 1", "value: [1]", "[1]", "`>` needs a number or text, not a list"),
        ("value: 1", "value: '1'", "'1'", "is a number and cannot be compared with text"),
        ("value: 1", "value: 1_000", "1_000", "write digits alone"),
        ("value: 1", "value: .inf", ".inf", "cannot be represented"),
        ("value: 1", "value: 99999999999999999999", "999", "cannot be represented"),
        ("value: 1", "value: '${metrcs.limit}'", "'${", "did you mean `metrics.limit`?"),
        ("value: 1", "value: '${metrics.limit'", "'${", "never closed"),
        ("'>'", "exists", "1}", "`exists` takes no value"),
        ("'>'", "in", "1}", "`in` needs a list"),
        (comparison, "event.ok, operator: '==', value: no", "no}", "write `true` or `false`"),
        (comparison, "agent.status, operator: '==', value: PAUSE", "PAUSE", "did you mean `PAUSED`?"),
        (comparison, "alert.severity, operator: '>=', value: ERROR", "'>='", "list the values with `in`"),
        (
            comparison,
            "tool.name, operator: matches, value: '(abc'",
            "'(abc",
            "bad regular expression: unclosed group",
        ),
        (comparison, "tool.name, operator: matches, value: '(?=x)y'", "'(?=", "look-around"),
        (comparison, "tool.name, operator: matches, value: '(a{999}){999}'", "'(a{", "size limit"),
        ("{type: alert}", "{type: deny}", "deny", "not an action of INTERVENTION policies"),
        (
            "{type: alert}",
            "{type: restart_agent, approval_required: no}",
            "no}",
            "expected `true` or `false`",
        ),
        ("{type: alert}", "{type: pause_agent, instance: a}", "instance", "unknown key `instance`"),
        ("{type: alert}", "{type: steer_agent}", "{type: steer", "needs a `message`"),
        ("[{type: alert}]", "[]", "[]", "at least one action"),
        ("  actions", "  cooldown: 5\n  actions", "5", "is not a duration"),
        ("  actions", "  kinds: [hartbeat]\n  actions", "hartbeat", "did you mean `heartbeat`?"),
    ];
    for (from, to, points_at, words) in cases {
        let source = VALID.replace(from, to);
        let faults = Policy::parse(&source, Limits::default()).unwrap_err();
        let [fault] = faults.0.as_slice() else { panic!("{to}: {faults}") };
        let from_there: String =
            source.lines().nth(fault.line - 1).unwrap().chars().skip(fault.column - 1).collect();
        assert!(
            from_there.starts_with(points_at) && fault.to_string().contains(words),
            "{to}: {fault} at `{from_there}`"
        );
    }
}

#[test]
fn a_syntax_error_names_its_cause() {
    let cases = [
        (VALID.replace("  actions", "\tactions"), "tab"),
        (VALID.replace("alert}]", "alert}"), "unclosed bracket"),
        (VALID.replace("name: p", "name: 'p"), "quot"),
        (VALID.replace("name: p", "name:\u{a0}p"), "line 1 holds U+00A0"),
        (format!("```yaml\n{VALID}```"), "character"),
    ];
    for (source, cause) in cases {
        let fault = Policy::parse(&source, Limits::default()).unwrap_err().to_string();
        assert!(fault.contains(cause), "expected `{cause}` in: {fault}");
    }
}

#[test]
fn faults_in_conditions_and_actions_are_reported_together() {
    let source = VALID
        .replace("metrics.load", "metrcs.load")
        .replace("{type: alert}", "{type: alrt}, {type: alert, sevrity: INFO}");
    let faults = Policy::parse(&source, Limits::default()).unwrap_err();
    assert_eq!(faults.0.iter().map(|fault| fault.line).collect::<Vec<_>>(), [4, 5, 5]);
}

#[test]
fn composites_need_the_right_number_of_parts_and_a_bounded_depth() {
    let leaf = compare("metrics.load", ">", json!(1));
    assert!(
        parse(&composite("NOT", &[leaf.clone(), leaf.clone()]))
            .unwrap_err()
            .to_string()
            .contains("exactly one")
    );
    assert!(parse(&composite("AND", &[])).unwrap_err().to_string().contains("at least one"));
    let nested = |depth| (1..depth).fold(leaf.clone(), |inner, _| composite("NOT", &[inner]));
    assert!(parse(&nested(32)).is_ok());
    assert!(parse(&nested(33)).unwrap_err().to_string().contains("limit of 32"));
}

#[test]
fn scalars_follow_yaml_1_2_and_json_reads_as_json() {
    let yaml = "[no, on, 1.10, '1.10', 0x1f, 010, 1e3, ~, TRUE, 2026-03-02, 1:30, !!str 5, &a x, *a]";
    assert_eq!(
        read_value(yaml).unwrap(),
        json!(["no", "on", 1.1, "1.10", 31, 10, 1000.0, null, true, "2026-03-02", "1:30", "5", "x", "x"])
    );
    let json = "{\n\t\"a\":\"\\ud83d\\ude00\\/\\u00e9\",\"b\":[-1,18446744073709551615,1E+2]\n}";
    assert_eq!(read_value(json).unwrap(), serde_json::from_str::<serde_json::Value>(json).unwrap());
}

#[test]
fn a_file_may_hold_several_policies_with_comments_and_windows_line_ends() {
    let second =
        VALID.replace("name: p", "name: q # the other").replace("  actions", "  cooldown: 1H 30M\n  actions");
    let file = format!("\u{feff}# Ours.\n---\n{VALID}\n\n---\n{second}---\n").replace('\n', "\r\n");
    let policies = Policy::parse_all(&file, Limits::default()).unwrap();
    let read: Vec<_> = policies.iter().map(|policy| (policy.name.as_str(), policy.cooldown)).collect();
    assert_eq!(read, [("p", Duration::from_secs(300)), ("q", Duration::from_secs(5400))]);
    assert!(
        Policy::parse(&file, Limits::default()).unwrap_err().to_string().contains("expected one document")
    );
    assert!(Policy::parse_all("# Nothing.\n", Limits::default()).unwrap_err().to_string().contains("empty"));
}

#[test]
fn documents_that_would_explode_are_refused() {
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert!(read_value(&format!("a0: &a0 ha\n{laughs}")).unwrap_err().message.contains("aliases expand"));
    let tower: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert!(read_value(&format!("a0: &a0 x\n{tower}")).unwrap_err().message.contains("nested more than"));
    assert!(read_value(&"[".repeat(100_000)).is_err());
    assert!(read_value("&a [*a]").is_err());
}
