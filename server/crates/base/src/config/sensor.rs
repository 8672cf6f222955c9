//! A `[sensors.NAME]` of the config file.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Config, SECRET_PREFIX, duration, minute};

/// The names under which a digest's Degraded section lists the built-in sensors and the cycle's own failures.
const RESERVED_NAMES: [&str; 5] = ["failures", "harness", "gaps", "cycle", "server"];

/// A command that a cycle runs, and that answers with candidates.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sensor {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The supervisor whose cycles run this sensor: an id, or the names from a root down joined by `/`. `None` is
    /// every root.
    pub supervisor: Option<String>,
    /// The git checkout that it reads, and runs in.
    pub checkout: Option<PathBuf>,
    /// The file that it writes its candidates to, instead of printing them.
    pub report: Option<PathBuf>,
    /// Other files and folders that it may write.
    #[serde(default)]
    pub writes: Vec<PathBuf>,
    /// Set for a sensor that reads something a cycle's fingerprint cannot cover, so that it is never skipped as
    /// unchanged.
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
    /// The paths that the sensor may write (`report` and `writes`), relative to its checkout.
    pub fn writable_paths(&self) -> impl Iterator<Item = &Path> {
        self.report.iter().chain(&self.writes).map(|path| path.strip_prefix(".").unwrap_or(path))
    }

    pub(super) fn check(&self, config: &Config, name: &str) -> anyhow::Result<()> {
        ensure!(
            !RESERVED_NAMES.contains(&name),
            "sensors.{name} needs another name, since that one is built in"
        );
        ensure!(!self.command.is_empty(), "sensors.{name}.command must name a program");
        ensure!(
            self.checkout.is_some() || self.writable_paths().next().is_none(),
            "sensors.{name} needs a `checkout` for its `report` or `writes`"
        );
        for path in self.writable_paths() {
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
