use watchbill_policy::{
    Limits,
    PastOutcome::{self, CameBack, Helped, Rejected},
    Policy, Truth, TuningCandidate,
};

const SOURCE: &str = include_str!("../../../examples/policies/learn-error-threshold.yaml");

fn choose(outcomes: &[(PastOutcome, f64)]) -> Option<String> {
    let candidates = TuningCandidate::all(&Policy::parse(SOURCE, Limits::default()).unwrap(), SOURCE);
    let matches = |reading: f64| {
        let context = serde_json::json!({"metrics": {"error_percent": reading}});
        candidates.iter().map(|each| each.policy.decide(&context) == Truth::True).collect()
    };
    let past_outcomes: Vec<_> =
        outcomes.iter().map(|(past_outcome, reading)| (*past_outcome, matches(*reading))).collect();
    TuningCandidate::choose(candidates, &past_outcomes, 3).map(|(chosen, _)| chosen.source)
}

#[test]
fn it_moves_just_past_the_false_alarms_and_never_past_what_helped_or_its_bound() {
    let at = |value: i32| Some(SOURCE.replace("5 # a first", &format!("{value} # a first")));
    assert_eq!(choose(&[(Rejected, 6.0), (Rejected, 9.0), (Rejected, 11.5)]), at(12));
    assert_eq!(
        choose(&[(CameBack, 6.0), (Rejected, 7.0), (CameBack, 8.0), (Helped, 20.0), (Rejected, 30.0)]),
        at(8)
    );
    assert_eq!(choose(&[(Rejected, 6.0), (Rejected, 7.0), (Rejected, 61.0)]), None);
    assert_eq!(choose(&[(Rejected, 7.0), (Rejected, 8.0), (Rejected, 9.0), (Helped, 6.0)]), None);
    assert_eq!(choose(&[(CameBack, 6.0), (CameBack, 7.0), (CameBack, 8.0)]), None);
    assert_eq!(choose(&[(Rejected, 6.0), (Rejected, 7.0), (Rejected, 8.0), (Rejected, 50.0)]), at(8));
}

#[test]
fn bounds_must_hold_a_declared_number() {
    for (from, to, words) in [
        ("min: 5,", "min: 6,", "between them"),
        ("step: 1,", "step: 0.01,", "200 steps or fewer"),
        ("      error_percent: {", "      eror: {", "`eror` is not a number under"),
        ("LEARNING", "INTERVENTION", "`learning` is for LEARNING policies"),
    ] {
        let fault = Policy::parse(&SOURCE.replace(from, to), Limits::default()).unwrap_err().to_string();
        assert!(fault.contains(words), "{fault}");
    }
}
