//! The mirror: a local JSON copy of a supervisor's record, used to restore the server and to show a digest while the
//! server is unreachable.

use std::{collections::HashMap, fmt, io::Write, path::PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use watchbill_base::encoding::read_text_file;
use watchbill_planning::cycle::record::FORMAT;
use watchbill_policy::Digest;

use crate::cli::{display_text, each};

const ENTRIES_PER_REQUEST: usize = 100;

pub struct Mirror(PathBuf);

impl fmt::Display for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the mirror {}", self.0.display())
    }
}

/// The default folder for mirrors. Each server URL gets its own.
fn default_folder() -> anyhow::Result<PathBuf> {
    let data = dirs::data_dir().context("there is no data folder for this user; pass --mirror")?;
    let server = Digest::of(&json!(watchbill_client::server_from_environment()?.as_str()));
    Ok(data.join("watchbill/mirrors").join(server.to_string()))
}

fn path_of(record: &Value) -> String {
    each(&record["supervisor_path"]).map(display_text).collect::<Vec<_>>().join("/")
}

/// Returns the mirror's ledger entries that the server lacks or has differently, split into records small enough to
/// send.
pub fn records_to_restore(mirrored: &Value, stored: &Value) -> anyhow::Result<Vec<Value>> {
    // Also match the supervisor by path, since its id changes in a new database.
    let is_own = ["supervisor_id", "supervisor_path"].iter().any(|field| mirrored[field] == stored[field]);
    ensure!(is_own, "it is that of the supervisor `{}`", path_of(mirrored));
    let known: HashMap<_, _> =
        each(&stored["ledger"]).map(|entry| (entry["task_id"].as_str(), entry)).collect();
    let standings: HashMap<_, _> =
        each(&mirrored["standing_decisions"]).map(|it| (it["task_id"].as_str(), it)).collect();
    let differing =
        each(&mirrored["ledger"]).filter(|entry| known.get(&entry["task_id"].as_str()) != Some(entry));
    // Finished tasks have no dependencies, so they can be sent in separate chunks. Open tasks must go together.
    let (ended, open): (Vec<&Value>, Vec<&Value>) =
        differing.partition(|entry| !entry["finished_at"].is_null());
    let part = |ledger: &[&Value]| {
        let standings: Vec<_> =
            ledger.iter().filter_map(|entry| standings.get(&entry["task_id"].as_str())).collect();
        json!({"format": FORMAT, "ledger": ledger, "standing_decisions": standings})
    };
    Ok(ended
        .chunks(ENTRIES_PER_REQUEST)
        .chain([&*open])
        .filter(|ledger| !ledger.is_empty())
        .map(part)
        .collect())
}

impl Mirror {
    pub fn at(path: Option<PathBuf>, supervisor_id: &str) -> anyhow::Result<Self> {
        Ok(Self(match path {
            Some(path) => path,
            None => default_folder()?.join(format!("{supervisor_id}.json")),
        }))
    }

    /// Finds the supervisor's most recent mirror without asking the server.
    pub fn find(path: Option<PathBuf>, supervisor: Option<&str>) -> anyhow::Result<Option<(Self, Value)>> {
        let mut found = Vec::new();
        match path.map(Self) {
            Some(mirror) => found.extend(mirror.read()?.map(|record| (mirror, record))),
            None => {
                let mirrors = std::fs::read_dir(default_folder()?)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| Self(entry.path()));
                found.extend(
                    mirrors.filter_map(|mirror| mirror.read().ok().flatten().map(|record| (mirror, record))),
                );
            }
        }
        found.retain(|(_, record)| {
            supervisor
                .is_none_or(|wanted| record["supervisor_id"] == wanted || record["supervisor_name"] == wanted)
        });
        ensure!(
            found.windows(2).all(|pair| path_of(&pair[0].1) == path_of(&pair[1].1)),
            "the server cannot be reached, and several supervisors have a mirror; give --supervisor one of {}",
            found
                .iter()
                .map(|(_, record)| format!(
                    "`{}` ({})",
                    path_of(record),
                    display_text(&record["supervisor_id"])
                ))
                .collect::<Vec<_>>()
                .join(", ")
        );
        Ok(found.into_iter().max_by_key(|(_, record)| display_text(&record["digest"]["as_of"])))
    }

    /// Returns `None` for a missing or empty file. Any other file that is not a mirror is an error, so that it is
    /// never overwritten.
    pub fn read(&self) -> anyhow::Result<Option<Value>> {
        if !self.0.try_exists().unwrap_or(false) {
            return Ok(None);
        }
        let content = read_text_file(&self.0)?;
        if content.trim().is_empty() {
            return Ok(None);
        }
        let record: Value = serde_json::from_str(&content).with_context(|| format!("{self} is not JSON"))?;
        ensure!(
            record["format"] == FORMAT && record["ledger"].is_array(),
            "{self} is not a record in format {FORMAT}"
        );
        Ok(Some(record))
    }

    /// Replaces the file atomically, with one that only its owner can read.
    pub fn write(&self, record: &Value) -> anyhow::Result<()> {
        let write = || {
            let path = std::fs::canonicalize(&self.0).or_else(|_| std::path::absolute(&self.0))?;
            let folder = path.parent().unwrap_or(&path);
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(format!("{record:#}\n").as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path).map(drop).map_err(std::io::Error::from)
        };
        write().with_context(|| format!("{self} cannot be written"))
    }
}
