use serde_json::{Value, json};
use watchbill_policy::{ApproverRole, Diagnostics, Limits, Objection, Policy};

fn guard(condition: &str, action: Value, on_unknown: Option<&str>) -> Result<Policy, Diagnostics> {
    let definition = json!({"condition": condition, "actions": [action], "on_unknown": on_unknown});
    Policy::parse(
        &json!({"name": "g", "policy_type": "GUARD", "definition": definition}).to_string(),
        Limits::default(),
    )
}

#[test]
fn an_unknown_is_held_unless_the_guard_says_otherwise() {
    let objection = |action: &str, on_unknown| {
        let policy = guard("tool.args.n > 1", json!({"type": action}), on_unknown).unwrap();
        match policy.objection(&policy.evaluate(&json!({"tool": {"args": {"n": "secret"}}}))) {
            None => "none",
            Some(Objection::Deny { reason } | Objection::Hold { reason, .. })
                if reason.contains("secret") =>
            {
                "a leak"
            }
            Some(Objection::Deny { .. }) => "deny",
            Some(Objection::Hold { holds, .. }) if holds[0].demand.role == ApproverRole::Admin => {
                "ask an admin"
            }
            Some(Objection::Hold { .. }) => "ask",
        }
    };
    assert_eq!(objection("require_approval", None), "ask");
    assert_eq!(objection("deny", None), "ask an admin");
    assert_eq!(objection("require_approval", Some("DENY")), "deny");
    assert_eq!(objection("deny", Some("ignore")), "none");
}

#[test]
fn a_guard_that_is_unknown_for_unrelated_tools_is_warned_about() {
    let warnings = |condition: &str, on_unknown| {
        let warnings = guard(condition, json!({"type": "deny"}), on_unknown).unwrap().warnings();
        warnings.iter().map(ToString::to_string).collect::<String>()
    };
    assert!(warnings("tool.args.amount > 5", None).contains("unrelated tools, so their calls would be held"));
    assert!(warnings("tool.args.amount > 5", Some("deny")).contains("would be denied"));
    assert!(
        warnings("tool.name == 'a' && tool.args.n > variables.limit", None)
            .contains("`variables.limit` is not declared")
    );
    assert_eq!(warnings("tool.args.amount > 5", Some("ignore")), "");
    assert_eq!(warnings("tool.name == 'refund' && tool.args.amount > 5", None), "");
    assert_eq!(warnings("tool.repeats > 2", None), "");
}

#[test]
fn the_terms_of_an_approval_are_checked() {
    for (key, value, words) in [
        ("quorum", json!(0), "from 1 to 20"),
        ("role", json!("viewer"), "OPERATOR, ADMIN"),
        ("deadline", json!("1y"), "from 1 second to 30 days"),
        ("group", json!(" "), "the group must be"),
    ] {
        let fault =
            guard("true", json!({"type": "require_approval", key: value}), None).unwrap_err().to_string();
        assert!(fault.contains(words), "{fault}");
    }
}
