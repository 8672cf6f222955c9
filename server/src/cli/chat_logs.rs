//! Reads a file of chat logs.

use std::{collections::HashMap, io::Write, path::Path};

use anyhow::{anyhow, ensure};
use watchbill_policy::{Limits, conversation::ChatLog};

use super::{input, json_file, printable};

/// Calls `take` with each conversation. A bad line is named on standard error and left out. Returns how many were.
pub fn read(path: &Path, mut take: impl FnMut(ChatLog)) -> anyhow::Result<usize> {
    read_numbered(path, |log, _| {
        take(log);
        Ok(())
    })
}

/// As [`read`], and `take` also gets each conversation's line.
pub fn read_numbered(
    path: &Path,
    mut take: impl FnMut(ChatLog, usize) -> anyhow::Result<()>,
) -> anyhow::Result<usize> {
    let mut lines_by_id = HashMap::new();
    let mut bad_lines = 0;
    json_file::read(path, |value, line| {
        let at = |fault: String| anyhow!("{}:{line}: {fault}", input::name(path));
        let log =
            value.and_then(|value| ChatLog::from_json(&value, Limits::default().name_chars).map_err(at));
        let log = log.and_then(|log| match lines_by_id.get(&(log.agent.clone(), log.id.clone())) {
            Some(first) => Err(at(format!("id: this agent's `{}` is on line {first} already", log.id))),
            None => Ok(log),
        });
        match log {
            Ok(log) => {
                lines_by_id.insert((log.agent.clone(), log.id.clone()), line);
                take(log, line)?;
            }
            Err(fault) => {
                bad_lines += 1;
                writeln!(std::io::stderr(), "{}", printable(&fault.to_string()))?;
            }
        }
        Ok(())
    })?;
    ensure!(!lines_by_id.is_empty(), "{}: holds no conversation that can be read", input::name(path));
    Ok(bad_lines)
}

/// Fails a command that has given its result without some lines, so that a script cannot take that for the whole.
pub fn require_all_read(bad_lines: usize) -> anyhow::Result<()> {
    ensure!(bad_lines != 1, "the result is without 1 bad line, which is named above");
    ensure!(bad_lines == 0, "the result is without {bad_lines} bad lines, which are named above");
    Ok(())
}
