//! Delivers steering commands to a program that listens for them, as the Python SDK does.
//!
//! The program connects to a Unix socket. wrap writes each command as a line of JSON, and reads a line with `ok` and
//! `message`.

use std::{io, path::PathBuf, time::Duration};

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

/// Shorter than a command's lease, so that the result is reported before the server redelivers the command.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 64 * 1024;
const NOT_LISTENING: &str = "The program does not listen for steering, so wrap cannot hand it a message.";

pub struct SteeringSocket {
    listener: UnixListener,
    program: Option<UnixStream>,
    folder: TempDir,
}

#[derive(Deserialize)]
struct Answer {
    ok: bool,
    message: String,
}

impl SteeringSocket {
    pub fn listen() -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        Ok(Self { listener: UnixListener::bind(folder.path().join("steering"))?, program: None, folder })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("steering")
    }
}

pub async fn deliver(steering: Option<&mut SteeringSocket>, command: &Value) -> Result<String, String> {
    let steering = steering.ok_or(NOT_LISTENING)?;
    // Use the newest connection, which after a restart belongs to the new process.
    while let Some(Ok((newer, _))) = steering.listener.accept().now_or_never() {
        steering.program = Some(newer);
    }
    let mut program = steering.program.take().ok_or(NOT_LISTENING)?;
    let exchange = async {
        program.write_all(format!("{command}\n").as_bytes()).await?;
        let mut line = String::new();
        BufReader::new((&mut program).take(MAX_ANSWER_BYTES)).read_line(&mut line).await?;
        io::Result::Ok(serde_json::from_str::<Answer>(&line)?)
    };
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, exchange)
        .await
        .map_err(|_| "The program did not answer in time.")?;
    let Answer { ok, message } = answer.map_err(|_| NOT_LISTENING)?;
    steering.program = Some(program);
    if ok { Ok(message) } else { Err(message) }
}
