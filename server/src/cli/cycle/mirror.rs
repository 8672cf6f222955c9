//! The file in which the command line keeps a supervisor's record.

use std::{fmt, io::Write, path::PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use watchbill_policy::Digest;

use crate::{cli::text, client, cycle::record::FORMAT, encoding::read_text_file};

pub struct Mirror(PathBuf);

impl fmt::Display for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the mirror {}", self.0.display())
    }
}

/// One for each server.
fn usual_folder() -> anyhow::Result<PathBuf> {
    let data = dirs::data_dir().context("there is no data folder for this user; pass --mirror")?;
    let server = Digest::of(&json!(client::server_from_environment()?.as_str()));
    Ok(data.join("watchbill/mirrors").join(server.to_string()))
}

fn is_of(record: &Value, supervisor: &str) -> bool {
    record["supervisor_id"] == supervisor || record["supervisor_name"] == supervisor
}

impl Mirror {
    pub fn at(path: Option<PathBuf>, supervisor_id: &str) -> anyhow::Result<Self> {
        Ok(Self(match path {
            Some(path) => path,
            None => usual_folder()?.join(format!("{supervisor_id}.json")),
        }))
    }

    /// With no server to ask, the one written last of those that fit.
    pub fn find(path: Option<PathBuf>, supervisor: Option<&str>) -> anyhow::Result<Option<(Self, Value)>> {
        let paths = match path {
            Some(path) => vec![path],
            None => std::fs::read_dir(usual_folder()?)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| path.extension().is_some_and(|it| it == "json"))
                .collect(),
        };
        let mut found = Vec::new();
        for mirror in paths.into_iter().map(Self) {
            let record =
                mirror.read()?.filter(|record| supervisor.is_none_or(|wanted| is_of(record, wanted)));
            found.extend(record.map(|record| (mirror, record)));
        }
        Ok(found.into_iter().max_by_key(|(_, record)| text(&record["digest"]["as_of"])))
    }

    /// A file that is no mirror is an error, so that it is never written over.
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

    /// By name too, since a new database gives new ids.
    pub fn require_owner(&self, record: &Value, id: &str, name: &str) -> anyhow::Result<()> {
        ensure!(
            is_of(record, id) || is_of(record, name),
            "{self} is that of the supervisor `{}`",
            text(&record["supervisor_name"])
        );
        Ok(())
    }

    /// Whole or not at all, and for its owner's eyes only.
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
