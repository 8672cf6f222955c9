//! JSON Schema validation, with short errors that quote no values.

use serde_json::Value;

use crate::text::clip;

const MAX_FAULTS: usize = 3;
const MAX_FAULT_CHARS: usize = 200;

/// A compiled JSON Schema. References to other documents are not followed.
#[derive(Debug)]
pub struct JsonSchema {
    source: Value,
    validator: jsonschema::Validator,
}

impl JsonSchema {
    /// Compiles `source`. The error is a phrase that completes the sentence "the schema …".
    pub fn compile(source: Value) -> Result<Self, String> {
        if !source.is_object() {
            return Err("must be a mapping".to_owned());
        }
        let validator = jsonschema::validator_for(&source)
            .map_err(|fault| format!("is not valid: {}", clip(&fault.to_string(), MAX_FAULT_CHARS)))?;
        Ok(Self { source, validator })
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    /// The error says what does not fit and where, and quotes no value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let in_words = |fault: jsonschema::ValidationError<'_>| {
            let place = fault.instance_path().to_string();
            let subject = if place.is_empty() { "it".to_owned() } else { format!("`{}`", &place[1..]) };
            clip(&fault.masked_with(subject).to_string(), MAX_FAULT_CHARS).into_owned()
        };
        let faults: Vec<String> = self.validator.iter_errors(value).take(MAX_FAULTS).map(in_words).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}
