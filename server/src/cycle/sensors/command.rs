//! Sensors that are commands of the config file.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, Mutex, PoisonError},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use watchbill_policy::clip;

use super::{Report, checkout::Snapshot};
use crate::{
    config::{Config, Sensor},
    encoding::{decode, decode_text},
    error::{Error, Result},
};

const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const PATHS_NAMED: usize = 20;

/// One sensor at a time in a checkout, so that none is blamed for another's report.
#[derive(Clone, Default)]
pub struct Locks(Arc<Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>>);

impl Locks {
    fn of(&self, folder: &Path) -> Arc<tokio::sync::Mutex<()>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(folder.to_owned()).or_default().clone()
    }
}

/// Ends a sensor's whole process group, so that nothing of it writes after it has been checked.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}

pub async fn sense(
    config: &Config,
    locks: &Locks,
    name: &str,
    sensor: &Sensor,
    dry_run: bool,
) -> Result<Report> {
    let reports: Vec<&Path> = sensor.may_write().collect();
    let Some(folder) = &sensor.checkout else {
        let output = match tempfile::tempdir() {
            Ok(scratch) => run(config, sensor, scratch.path()).await,
            Err(error) => Err(format!("it has no folder to run in: {error}")),
        };
        return Ok(read(name, output));
    };
    let lock = locks.of(folder);
    let _alone = lock.lock().await;
    if dry_run && !reports.is_empty() {
        let last = match &sensor.report {
            Some(report) => read_report(folder, report).await,
            None => Err("it has no `report` to read".to_owned()),
        };
        let from_last_report = last.is_ok();
        let last = last.map_err(|fault| format!("a dry run does not start it, since it writes, and {fault}"));
        return Ok(Report { from_last_report, ..read(name, last) });
    }

    let before = match Snapshot::take(folder).await {
        Ok(before) => before,
        Err(fault) => {
            return Ok(Report::failed(
                name,
                format!("it did not run, since its checkout cannot be read: {fault}"),
            ));
        }
    };
    let output = run(config, sensor, folder).await;
    let after = Snapshot::take(folder).await.map_err(|fault| {
        Error::conflict(format!("the sensor `{name}` left its checkout unreadable: {fault}"))
            .with("sensor", name)
    })?;
    refuse_writes(name, before.written(&after, &reports))?;
    Ok(match (output, &sensor.report) {
        (Ok(_), Some(report)) if reports.first().is_some_and(|it| !before.differs_at(&after, it)) => {
            Report::failed(name, format!("it did not write its report {}", report.display()))
        }
        (Ok(_), Some(report)) => read(name, read_report(folder, report).await),
        (output, _) => read(name, output),
    })
}

fn refuse_writes(name: &str, paths: Vec<String>) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let named: Vec<_> = paths.iter().take(PATHS_NAMED).map(|path| clip(path, 200)).collect();
    let more = if paths.len() > PATHS_NAMED {
        format!(", and {} more", paths.len() - PATHS_NAMED)
    } else {
        String::new()
    };
    let message =
        format!("the sensor `{name}` wrote outside its declared report paths: {}{more}", named.join(", "));
    Err(Error::conflict(message)
        .with("sensor", name)
        .with("paths", paths.iter().take(1_000).collect::<Vec<_>>()))
}

async fn bounded(from: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    if let Some(from) = from {
        from.take(MAX_OUTPUT_BYTES + 1)
            .read_to_end(&mut bytes)
            .await
            .map_err(|error| format!("its output cannot be read: {error}"))?;
    }
    if bytes.len() as u64 > MAX_OUTPUT_BYTES {
        Err(format!("its output is over {MAX_OUTPUT_BYTES} bytes"))
    } else {
        Ok(bytes)
    }
}

async fn read_report(folder: &Path, report: &Path) -> Result<Vec<u8>, String> {
    let path = folder.join(report);
    let unreadable =
        |error: std::io::Error| format!("its report {} cannot be read: {error}", report.display());
    // Opening a pipe would wait for ever.
    if !tokio::fs::metadata(&path).await.map_err(unreadable)?.is_file() {
        return Err(format!("its report {} is not a file", report.display()));
    }
    bounded(Some(tokio::fs::File::open(path).await.map_err(unreadable)?)).await
}

async fn run(config: &Config, sensor: &Sensor, folder: &Path) -> Result<Vec<u8>, String> {
    let mut command = config.command(&sensor.command, &sensor.env, &sensor.secret_env)?;
    command
        .current_dir(folder)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| {
        format!("`{}` cannot be run: {error}", sensor.command.first().map_or("", String::as_str))
    })?;
    let (group, stdout, stderr) = (Group(child.id()), child.stdout.take(), child.stderr.take());
    let exit = async {
        let status = child.wait().await.map_err(|error| error.to_string());
        // What it has left running would hold the pipes open.
        drop(group);
        status
    };
    let finished = tokio::time::timeout(sensor.timeout, async {
        tokio::try_join!(exit, bounded(stdout), bounded(stderr))
    })
    .await;
    let (status, output, complaint) = finished
        .map_err(|_| format!("it took more than {}", humantime::format_duration(sensor.timeout)))??;
    if status.success() {
        return Ok(output);
    }
    let mut complaint = String::from_utf8_lossy(&complaint).into_owned();
    for secret in
        sensor.secret_env.values().filter_map(|name| config.secret(name)).filter(|secret| !secret.is_empty())
    {
        complaint = complaint.replace(secret, "[secret]");
    }
    let last_line = complaint
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .map(|line| format!(": {}", clip(line.trim(), 500)));
    Err(format!("it ended with {status}{}", last_line.unwrap_or_default()))
}

/// A JSON array of candidates, or one after another. One that is not valid does not sink the rest.
fn read(name: &str, output: Result<Vec<u8>, String>) -> Report {
    let text = output.and_then(|bytes| decode_text(&bytes).map_err(|fault| format!("its output {fault}")));
    let values = text.and_then(|text| {
        let values =
            serde_json::Deserializer::from_str(&text).into_iter::<Value>().collect::<Result<Vec<_>, _>>();
        values.map_err(|fault| format!("its output is not JSON: {fault}"))
    });
    let values = match values {
        Ok(values) => values,
        Err(fault) => return Report::failed(name, fault),
    };
    let each = values
        .into_iter()
        .flat_map(|value| if let Value::Array(items) = value { items } else { vec![value] });
    let mut report = Report::of(name, Vec::new());
    for (place, value) in each.enumerate() {
        let candidate =
            if value.is_object() { decode(value) } else { Err(Error::invalid("it", "must be an object")) };
        match candidate {
            Ok(candidate) => report.candidates.push(candidate),
            Err(error) => report.faults.push(format!("candidate {}: {error}", place + 1)),
        }
    }
    report
}
