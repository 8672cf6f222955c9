//! Reads a tool span's arguments, from whatever its instrumentation has wrapped them in.

use serde_json::{Value, json};

use super::{
    Attributes,
    spellings::{ADK_ARGUMENTS, ARGUMENTS, HIDDEN},
};

/// The attribute that holds the arguments, unless they were left out.
pub(super) fn given(attributes: &Attributes) -> Option<&Value> {
    ARGUMENTS.iter().find_map(|name| {
        let given = attributes.get(*name).filter(|given| !given.is_null())?;
        let is_hidden = HIDDEN.iter().any(|mark| given == mark) || (*name == ADK_ARGUMENTS && given == "{}");
        (!is_hidden).then_some(given)
    })
}

/// Text that is neither JSON nor a Python dictionary is a tool's one argument, and stays as it is.
pub(super) fn parse(given: &Value, attributes: &Attributes) -> Value {
    let parsed =
        given.as_str().and_then(|text| serde_json::from_str(text).ok().or_else(|| python_dictionary(text)));
    let mut args = parsed.unwrap_or_else(|| given.clone());
    let is_openllmetry = attributes.contains_key("traceloop.span.kind");
    let is_call_signature = args["args"] == json!([]) && args["kwargs"].is_object();
    if is_openllmetry && args["inputs"].is_object() {
        args["inputs"].take()
    } else if is_openllmetry && args["input_str"].is_string() && args["kwargs"].is_object() {
        let text = args["input_str"].take();
        text.as_str().and_then(python_dictionary).unwrap_or(text)
    } else if is_call_signature && (is_openllmetry || attributes.contains_key("openinference.span.kind")) {
        args["kwargs"].take()
    } else {
        args
    }
}

/// Reads `str()` of a dictionary, which is also a YAML mapping.
fn python_dictionary(text: &str) -> Option<Value> {
    let as_yaml = text
        .starts_with("{'")
        .then(|| text.replace("': None,", "': null,").replace("': None}", "': null}"))?;
    serde_saphyr::from_str(&as_yaml).ok().filter(Value::is_object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_dictionary_is_read_and_other_text_is_kept() {
        let read = |text: &str| parse(&json!(text), &Attributes::new());
        let wanted = json!({"order": "007", "amount": 9.5, "all": true, "to": "no", "note": null});
        assert_eq!(read("{'order': '007', 'amount': 9.5, 'all': True, 'to': 'no', 'note': None}"), wanted);
        assert_eq!(read("order: 7"), "order: 7");
    }
}
