//! Runs the sensors that the config file declares as commands.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use watchbill_base::{
    config::{Config, Sensor},
    encoding::{decode, decode_text},
    error::{Error, Result},
};
use watchbill_policy::{clip, words};

use super::{SensorReport, checkout::CheckoutSnapshot};

const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const MAX_PATHS_LISTED: usize = 20;

/// Lets one sensor at a time run in a checkout, so that none is blamed for another's writes.
#[derive(Clone, Default)]
pub struct CheckoutLocks(Arc<Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>>);

impl CheckoutLocks {
    fn of(&self, folder: &Path) -> Arc<tokio::sync::Mutex<()>> {
        self.0.lock().entry(folder.to_owned()).or_default().clone()
    }
}

/// Kills a sensor's whole process group on drop, so that no leftover process can write after the checkout has been
/// checked.
struct ProcessGroupGuard(Option<u32>);

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}

pub async fn sense(
    config: &Config,
    locks: &CheckoutLocks,
    name: &str,
    sensor: &Sensor,
    dry_run: bool,
) -> Result<SensorReport> {
    let reports: Vec<&Path> = sensor.writable_paths().collect();
    let Some(folder) = &sensor.checkout else {
        let output = match tempfile::tempdir() {
            Ok(scratch) => run(config, sensor, scratch.path()).await,
            Err(error) => Err(format!("it has no folder to run in: {error}")),
        };
        return Ok(parse_output(name, output));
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
        return Ok(SensorReport { from_last_report, ..parse_output(name, last) });
    }

    let before = match CheckoutSnapshot::take(folder).await {
        Ok(before) => before,
        Err(fault) => {
            return Ok(SensorReport::failed(
                name,
                format!("it did not run, since its checkout cannot be read: {fault}"),
            ));
        }
    };
    let output = run(config, sensor, folder).await;
    let after = CheckoutSnapshot::take(folder).await.map_err(|fault| {
        Error::conflict(format!("the sensor `{name}` left its checkout unreadable: {fault}"))
            .with("sensor", name)
    })?;
    refuse_writes(name, before.written(&after, &reports))?;
    Ok(match (output, &sensor.report) {
        (Ok(_), Some(report)) if reports.first().is_some_and(|it| !before.differs_at(&after, it)) => {
            SensorReport::failed(name, format!("it did not write its report {}", report.display()))
        }
        (Ok(_), Some(report)) => parse_output(name, read_report(folder, report).await),
        (output, _) => parse_output(name, output),
    })
}

fn refuse_writes(name: &str, paths: Vec<String>) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let named: Vec<_> = paths.iter().take(MAX_PATHS_LISTED).map(|path| clip(path, 200)).collect();
    let more = if paths.len() > MAX_PATHS_LISTED {
        format!(", and {} more", paths.len() - MAX_PATHS_LISTED)
    } else {
        String::new()
    };
    let message =
        format!("the sensor `{name}` wrote outside its declared report paths: {}{more}", named.join(", "));
    Err(Error::conflict(message)
        .with("sensor", name)
        .with("paths", paths.iter().take(1_000).collect::<Vec<_>>()))
}

/// Reads a stream to its end, and fails if it is longer than `MAX_OUTPUT_BYTES`.
async fn read_bounded(from: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>, String> {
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
    // Opening a named pipe would block for ever.
    if !tokio::fs::metadata(&path).await.map_err(unreadable)?.is_file() {
        return Err(format!("its report {} is not a file", report.display()));
    }
    read_bounded(Some(tokio::fs::File::open(path).await.map_err(unreadable)?)).await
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
    let group = ProcessGroupGuard(child.id());
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let exit = async {
        let status = child.wait().await.map_err(|error| error.to_string());
        // Kill any processes that the sensor left running, or they would hold its output pipes open.
        drop(group);
        status
    };
    let finished = tokio::time::timeout(sensor.timeout, async {
        tokio::try_join!(exit, read_bounded(stdout), read_bounded(stderr))
    })
    .await;
    let (status, output, complaint) =
        finished.map_err(|_| format!("it took more than {}", words::duration(sensor.timeout)))??;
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

/// Parses a sensor's output: a JSON array of candidates, or a sequence of JSON values. An invalid candidate becomes
/// a fault, and the others are kept.
fn parse_output(name: &str, output: Result<Vec<u8>, String>) -> SensorReport {
    let text = output.and_then(|bytes| decode_text(&bytes).map_err(|fault| format!("its output {fault}")));
    let values = text.and_then(|text| {
        let values =
            serde_json::Deserializer::from_str(&text).into_iter::<Value>().collect::<Result<Vec<_>, _>>();
        values.map_err(|fault| format!("its output is not JSON: {fault}"))
    });
    let values = match values {
        Ok(values) => values,
        Err(fault) => return SensorReport::failed(name, fault),
    };
    let each = values
        .into_iter()
        .flat_map(|value| if let Value::Array(items) = value { items } else { vec![value] });
    let mut report = SensorReport::of(name, Vec::new());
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
