use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Config, SECRET_PREFIX, duration, minute};

/// What a digest's Degraded part uses for the built-in sensors and for its own troubles.
const TAKEN_NAMES: [&str; 5] = ["failures", "harness", "gaps", "cycle", "server"];

/// A command that a cycle runs, and that answers with candidates.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sensor {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The names from a root down, joined by `/`, or an id. `None` is every root.
    pub supervisor: Option<String>,
    /// The git checkout that it reads, and runs in.
    pub checkout: Option<PathBuf>,
    /// The file that it writes its candidates to, instead of printing them.
    pub report: Option<PathBuf>,
    /// Other files and folders that it may write.
    #[serde(default)]
    pub writes: Vec<PathBuf>,
    /// It reads something that a cycle's fingerprint cannot cover.
    #[serde(default)]
    pub always_run: bool,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Variables whose values are the secrets with these names.
    #[serde(default)]
    pub secret_env: BTreeMap<String, String>,
    #[serde(default = "minute", deserialize_with = "duration")]
    pub timeout: Duration,
}

impl Sensor {
    /// Its declared report paths, within its checkout.
    pub(crate) fn may_write(&self) -> impl Iterator<Item = &Path> {
        self.report.iter().chain(&self.writes).map(|path| path.strip_prefix(".").unwrap_or(path))
    }

    pub(super) fn check(&self, config: &Config, name: &str) -> anyhow::Result<()> {
        ensure!(
            !TAKEN_NAMES.contains(&name),
            "sensors.{name} needs another name, since that one is built in"
        );
        ensure!(!self.command.is_empty(), "sensors.{name}.command must name a program");
        ensure!(
            self.checkout.is_some() || self.may_write().next().is_none(),
            "sensors.{name} needs a `checkout` for its `report` or `writes`"
        );
        for path in self.may_write() {
            ensure!(
                path.file_name().is_some()
                    && path.components().all(|part| matches!(part, Component::Normal(_))),
                "sensors.{name} may write only to paths inside its checkout, and `{}` is not one",
                path.display()
            );
        }
        ensure!(
            self.secret_env.values().all(|secret| config.secret(secret).is_some()),
            "each secret of sensors.{name} must be the NAME of a {SECRET_PREFIX}NAME variable that is set"
        );
        Ok(())
    }
}
