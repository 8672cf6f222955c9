//! Parses users' files, and reports faults as `file:line:column` so that editors can jump to them.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use serde_json::Value;
use watchbill_policy::{Diagnostic, Limits, Policy};

use super::{input, printable};

pub const TEST_SUFFIX: &str = ".test";

/// A file that has been read.
pub struct TextFile {
    pub name: String,
    pub text: String,
}

impl TextFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Ok(Self { name: input::name(path), text: input::text(path)? })
    }

    pub fn parse<T>(&self, parse: impl Fn(&str) -> Result<T, Vec<Diagnostic>>) -> anyhow::Result<T> {
        parse(&self.text).map_err(|faults| {
            anyhow!(faults.iter().map(|fault| self.render(fault)).collect::<Vec<_>>().join("\n"))
        })
    }

    /// Its YAML documents, or its one JSON value.
    pub fn documents(&self) -> anyhow::Result<Vec<Value>> {
        self.parse(|text| watchbill_policy::read_values(text).map_err(|fault| vec![fault]))
    }

    /// Formats a diagnostic as `file:line:column: cause`, followed by the source line and any suggestion.
    fn render(&self, fault: &Diagnostic) -> String {
        const SHOWN_BEFORE: usize = 80;
        let Diagnostic { line, column, message, .. } = fault;
        let mut report = format!("{}:{line}:{column}: {message}", self.name);
        if let Some(source) = self.text.lines().nth(line.saturating_sub(1)) {
            let skipped = column.saturating_sub(SHOWN_BEFORE);
            let visible = |c: char| if c.is_control() { ' ' } else { c };
            let shown: String = source.chars().skip(skipped).take(2 * SHOWN_BEFORE).map(visible).collect();
            report += &format!("\n  | {shown}\n  | {:>width$}", '^', width = column - skipped);
        }
        report + &help(fault)
    }
}

/// The line that gives a diagnostic's suggestion, if it has one.
pub fn help(fault: &Diagnostic) -> String {
    fault.suggestion.as_ref().map(|text| format!("\n  help: {}", printable(text))).unwrap_or_default()
}

pub fn policy(path: &Path) -> anyhow::Result<Policy> {
    read(path, |text| Policy::parse(text, Limits::default()).map_err(|faults| faults.0))
}

pub fn read<T>(path: &Path, parse: impl Fn(&str) -> Result<T, Vec<Diagnostic>>) -> anyhow::Result<T> {
    TextFile::read(path)?.parse(parse)
}

/// Reads the policy files and fleet files that `paths` lead to. Test files are left out.
pub fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<TextFile>> {
    let mut found = input::expand(paths, input::DOCUMENTS)?;
    found.retain(|path| !is_test_file(path));
    if found.is_empty() {
        bail!("only test files were given, and they hold no policy");
    }
    gather(found.iter().map(|path| TextFile::read(path)))
}

pub fn is_test_file(path: &Path) -> bool {
    input::stem(path, input::DOCUMENTS).is_some_and(|stem| stem.ends_with(TEST_SUFFIX))
}

/// Collects every value, or else every failure, so that the author learns of all mistakes at once.
pub fn gather<T>(results: impl IntoIterator<Item = anyhow::Result<T>>) -> anyhow::Result<Vec<T>> {
    let (mut values, mut faults) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(fault) => faults.push(format!("{fault:#}")),
        }
    }
    if faults.is_empty() { Ok(values) } else { Err(anyhow!(faults.join("\n"))) }
}
