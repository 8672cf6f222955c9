//! How a LEARNING policy may change its own variables, and choosing such a change.

use serde_json::{Number, Value};

use crate::{
    diagnostic::{Diagnostic, Diagnostics},
    document::{Limits, Policy},
    source::{self, Node},
};

const DEFAULT_STEPS: f64 = 20.0;
const MAX_STEPS: f64 = 200.0;
const DEFAULT_MIN_OUTCOMES: u32 = 3;
/// How many of a policy's latest outcomes an adjustment rests on.
pub const OUTCOMES_CONSIDERED: u64 = 100;

/// `definition.learning`.
#[derive(Clone, Debug)]
pub struct Learning {
    pub automatic: bool,
    /// How many false alarms a change must have avoided.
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
        let (min, max) = (fields.required("min")?.number()?, fields.required("max")?.number()?);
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

    /// The values that it may move to, nearest first.
    fn values(&self) -> impl Iterator<Item = Number> {
        // Twelve digits, so that 0.1 and two steps of 0.1 make 0.3.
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

/// The policy with one variable moved.
pub struct Candidate {
    pub variable: String,
    pub value: Number,
    pub source: String,
    pub policy: Policy,
}

/// What one past intervention says about the trigger that set it off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lesson {
    /// It worked, so its trigger must still match.
    Helped,
    /// A person said no.
    Rejected,
    /// It was carried out, and changed nothing.
    CameBack,
}

impl Lesson {
    /// How many of these a change could count as avoided. With nothing that worked to compare
    /// with, what came back may be a real fault with the wrong remedy.
    pub fn false_alarms(lessons: impl Iterator<Item = Self> + Clone) -> usize {
        let any_helped = lessons.clone().any(|lesson| lesson == Self::Helped);
        lessons
            .filter(|lesson| *lesson == Self::Rejected || (any_helped && *lesson == Self::CameBack))
            .count()
    }
}

impl Candidate {
    /// Every single change that `policy`, read from `source`, allows itself.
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

    /// The least change that avoids nearly all the false alarms that any could, and keeps every
    /// trigger that helped; with how many it avoids. Each lesson comes with whether each candidate
    /// would repeat it.
    pub fn choose(
        candidates: Vec<Self>,
        lessons: &[(Lesson, Vec<bool>)],
        min_outcomes: u32,
    ) -> Option<(Self, usize)> {
        let false_alarms = |kept: &dyn Fn(&[bool]) -> bool| {
            Lesson::false_alarms(
                lessons.iter().filter(|(_, repeats)| kept(repeats)).map(|(lesson, _)| *lesson),
            )
        };
        let avoided = |index: usize| {
            let kept = |repeats: &[bool]| repeats.get(index) != Some(&false);
            let keeps_what_helped =
                lessons.iter().all(|(lesson, repeats)| *lesson != Lesson::Helped || kept(repeats));
            keeps_what_helped.then(|| false_alarms(&|_| true) - false_alarms(&kept))
        };
        let scored =
            candidates.into_iter().enumerate().filter_map(|(index, each)| Some((each, avoided(index)?)));
        let (scored, least): (Vec<_>, _) = (scored.collect(), min_outcomes as usize);
        // The last stretch must be earned too, or one odd outcome could drag the value far out.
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
