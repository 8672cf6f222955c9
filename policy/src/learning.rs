//! The ranges within which a LEARNING policy may tune its variables, and the choice of an adjustment.

use serde_json::{Number, Value};

use crate::{
    diagnostic::{Diagnostic, Diagnostics},
    document::{Limits, Policy},
    source::{self, Node},
};

const DEFAULT_STEPS: f64 = 20.0;
const MAX_STEPS: f64 = 200.0;
const DEFAULT_MIN_OUTCOMES: u32 = 3;
/// How many of a policy's latest outcomes an adjustment is based on.
pub const OUTCOMES_CONSIDERED: u64 = 100;

/// `definition.learning`.
#[derive(Clone, Debug)]
pub struct Learning {
    pub automatic: bool,
    /// The fewest past false alarms that an adjustment must avoid.
    pub min_outcomes: u32,
    tunables: Vec<Tunable>,
}

#[derive(Clone, Debug)]
struct Tunable {
    name: String,
    current: f64,
    min: f64,
    max: f64,
    /// Negative where the direction is down.
    step: f64,
}

#[derive(PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum Apply {
    Automatically,
    AfterApproval,
}

#[derive(PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum Direction {
    Up,
    Down,
}

impl Learning {
    pub(crate) fn read(node: &Node, variables: &Value) -> Result<Self, Diagnostics> {
        let fields = node.fields()?;
        fields.allow(&["variables", "apply", "min_outcomes"])?;
        let declared = fields.required("variables")?;
        let tunables = Diagnostics::gather(declared.fields()?.entries().iter().map(|entry| {
            let current = variables.get(&entry.key).filter(|value| value.is_number()).ok_or_else(|| {
                entry.at.error(format!("`{}` is not a number under the policy's `variables`", entry.key))
            })?;
            Tunable::read(&entry.key, current, &entry.value)
        }))?;
        if tunables.is_empty() {
            return Err(declared.at.error("at least one variable is needed").into());
        }
        let min_outcomes = fields.optional("min_outcomes", |node| node.count(1..=OUTCOMES_CONSIDERED))?;
        Ok(Self {
            automatic: fields.optional("apply", |node| node.word("`apply`"))? == Some(Apply::Automatically),
            min_outcomes: min_outcomes.unwrap_or(DEFAULT_MIN_OUTCOMES),
            tunables,
        })
    }
}

impl Tunable {
    fn read(name: &str, current: &Value, node: &Node) -> Result<Self, Diagnostics> {
        let fields = node.fields()?;
        fields.allow(&["min", "max", "direction", "step"])?;
        let min = fields.required("min")?.number()?;
        let max = fields.required("max")?.number()?;
        let value = current.as_f64().unwrap_or_default();
        if min >= max || !(min..=max).contains(&value) {
            let message = format!("`min` must be less than `max`, with `{name}` ({current}) between them");
            return Err(node.at.error(message).into());
        }
        let even = (max - min) / DEFAULT_STEPS;
        let whole = !current.is_f64() && max - min > 1.0;
        let step = fields.optional("step", Node::number)?.unwrap_or(if whole { even.ceil() } else { even });
        if !(step > 0.0 && (max - min) / step <= MAX_STEPS) {
            let message = format!(
                "`step` must be positive, and cross from `min` to `max` in {MAX_STEPS} steps or fewer"
            );
            return Err(node.at.error(message).into());
        }
        let up = fields.required("direction")?.word::<Direction>("direction")? == Direction::Up;
        Ok(Self { name: name.to_owned(), current: value, min, max, step: if up { step } else { -step } })
    }

    /// The values that the variable may move to, nearest first.
    fn values(&self) -> impl Iterator<Item = Number> {
        // Round to twelve significant digits, so that 0.1 plus two steps of 0.1 is exactly 0.3.
        let round = |value: f64| format!("{value:.11e}").parse().unwrap_or(value);
        let values =
            (1..=MAX_STEPS as u32).map(move |steps| round(self.current + self.step * f64::from(steps)));
        values.take_while(|value| (self.min..=self.max).contains(value)).filter_map(|value| {
            if value.fract() == 0.0 && value.abs() < 1e15 {
                Some((value as i64).into())
            } else {
                Number::from_f64(value)
            }
        })
    }
}

/// A copy of the policy with one variable changed.
pub struct TuningCandidate {
    pub variable: String,
    pub value: Number,
    pub source: String,
    pub policy: Policy,
}

/// The outcome of one past intervention, as evidence for or against the match that started it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PastOutcome {
    /// The intervention worked, so the policy must still match the event that triggered it.
    Helped,
    /// A person said no.
    Rejected,
    /// The intervention was carried out, but the problem came back.
    CameBack,
}

impl PastOutcome {
    /// Counts the outcomes that are false alarms. `CameBack` counts only if some other intervention helped:
    /// otherwise it may be a real fault with the wrong remedy.
    pub fn false_alarms(past_outcomes: impl Iterator<Item = Self> + Clone) -> usize {
        let any_helped = past_outcomes.clone().any(|past_outcome| past_outcome == Self::Helped);
        past_outcomes
            .filter(|past_outcome| {
                *past_outcome == Self::Rejected || (any_helped && *past_outcome == Self::CameBack)
            })
            .count()
    }
}

impl TuningCandidate {
    /// Every one-variable change that `policy` permits. `source` is the text that `policy` was parsed from.
    pub fn all(policy: &Policy, source: &str) -> Vec<Self> {
        let tunables = policy.learning.iter().flat_map(|learning| &learning.tunables);
        let changes = tunables.flat_map(|tunable| tunable.values().map(|value| (&tunable.name, value)));
        changes
            .filter_map(|(variable, value)| {
                let source = with_variable(source, variable, &value).ok()?;
                let policy = Policy::parse(&source, Limits::NONE).ok()?;
                Some(Self { variable: variable.clone(), value, source, policy })
            })
            .collect()
    }

    /// Picks the smallest change that avoids nearly as many false alarms as the best one and still matches every
    /// trigger that helped, and returns it with the number avoided. Each outcome is paired with a flag per
    /// candidate: whether that candidate would still have matched.
    pub fn choose(
        candidates: Vec<Self>,
        past_outcomes: &[(PastOutcome, Vec<bool>)],
        min_outcomes: u32,
    ) -> Option<(Self, usize)> {
        let false_alarms = |kept: &dyn Fn(&[bool]) -> bool| {
            PastOutcome::false_alarms(
                past_outcomes
                    .iter()
                    .filter(|(_, repeats)| kept(repeats))
                    .map(|(past_outcome, _)| *past_outcome),
            )
        };
        let avoided = |index: usize| {
            let kept = |repeats: &[bool]| repeats.get(index) != Some(&false);
            let keeps_what_helped = past_outcomes
                .iter()
                .all(|(past_outcome, repeats)| *past_outcome != PastOutcome::Helped || kept(repeats));
            keeps_what_helped.then(|| false_alarms(&|_| true) - false_alarms(&kept))
        };
        let scored =
            candidates.into_iter().enumerate().filter_map(|(index, each)| Some((each, avoided(index)?)));
        let (scored, least): (Vec<_>, _) = (scored.collect(), min_outcomes as usize);
        // A larger change must itself avoid `min_outcomes` more false alarms, or one outlier could drag the value
        // far out.
        let enough = scored.iter().map(|(_, count)| count + 1).max()?.saturating_sub(least).max(least);
        scored.into_iter().find(|(_, count)| *count >= enough)
    }
}

/// The document with one variable changed. Comments and layout are kept wherever that is possible.
fn with_variable(source: &str, name: &str, value: &Number) -> Result<String, Diagnostic> {
    let document = source::only_document(source)?;
    let at = document.fields()?.required("variables")?.fields()?.required(name)?.at;
    let mut wanted = document.to_json();
    wanted["variables"][name] = value.clone().into();

    let in_place = || {
        let text = source.strip_prefix('\u{feff}').unwrap_or(source);
        let line: usize = text.split_inclusive('\n').take(at.line - 1).map(str::len).sum();
        let (before, rest) = text.split_at(line + text[line..].char_indices().nth(at.column - 1)?.0);
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "+-.".contains(c));
        Some(format!("{before}{value}{after}"))
    };
    let edited = in_place().filter(|edited| source::read_value(edited).is_ok_and(|read| read == wanted));
    Ok(edited.unwrap_or_else(|| format!("{wanted:#}")))
}
