//! Reads and parses users' files, reporting errors as `file:line:column` so that editors can jump to them.

use std::path::Path;

use anyhow::anyhow;
use watchbill_base::encoding::read_text_file;
use watchbill_policy::{Diagnostic, Limits, Policy};

pub fn policies(path: &Path) -> anyhow::Result<Vec<Policy>> {
    read(path, |text| Policy::parse_all(text, Limits::default()).map_err(|faults| faults.0))
}

pub fn policy(path: &Path) -> anyhow::Result<Policy> {
    read(path, |text| Policy::parse(text, Limits::default()).map_err(|faults| faults.0))
}

pub fn read<T>(path: &Path, parse: impl Fn(&str) -> Result<T, Vec<Diagnostic>>) -> anyhow::Result<T> {
    let text = read_text_file(path)?;
    parse(&text).map_err(|faults| {
        anyhow!(faults.iter().map(|fault| render(path, &text, fault)).collect::<Vec<_>>().join("\n"))
    })
}

/// Formats a diagnostic as `file:line:column: cause`, followed by the source line and any suggestion.
fn render(path: &Path, text: &str, fault: &Diagnostic) -> String {
    const SHOWN_BEFORE: usize = 80;
    let Diagnostic { line, column, message, suggestion } = fault;
    let mut report = format!("{}:{line}:{column}: {message}", path.display());
    if let Some(source) = text.lines().nth(line.saturating_sub(1)) {
        let skipped = column.saturating_sub(SHOWN_BEFORE);
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let shown: String = source.chars().skip(skipped).take(2 * SHOWN_BEFORE).map(visible).collect();
        report += &format!("\n  | {shown}\n  | {:>width$}", '^', width = column - skipped);
    }
    report + &suggestion.as_ref().map(|suggestion| format!("\n  help: {suggestion}")).unwrap_or_default()
}
