//! Reads a file of JSON objects, plain or gzipped. JSON Lines are streamed; an array or indented JSON is read whole.

use std::{
    fs::File,
    io::{BufRead, BufReader, IsTerminal, Seek, Write},
    path::Path,
};

use anyhow::{Context, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::{Value, value::RawValue};
use watchbill_policy::replace_lone_surrogates;

use super::input::{self, BUFFER_BYTES};

/// Calls `take` with each value, or with why its line cannot be read, and with its line's number.
pub fn read(
    path: &Path,
    mut take: impl FnMut(anyhow::Result<Value>, usize) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let unreadable = || input::unreadable(path);
    let file = input::open(path)?;
    let mut progress = Progress::of(&file);
    let plain = input::decompressed(&file).with_context(unreadable)?;
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(plain);
    let mut lines = BufReader::with_capacity(BUFFER_BYTES, decoded).split(b'\n');

    let as_text = |bytes: Vec<u8>, number: usize| {
        String::from_utf8(bytes)
            .map_err(|_| anyhow!("{}:{number}: is not UTF-8; save it as UTF-8", input::name(path)))
    };
    let mut number = 0;

    let mut is_first = true;
    while let Some(bytes) = lines.next() {
        progress.show();
        let text = match as_text(bytes.with_context(unreadable)?, number + 1) {
            Ok(text) => text,
            Err(fault) => {
                number += 1;
                take(Err(fault), number)?;
                continue;
            }
        };
        // A carriage return by itself also ends a line.
        let mut parts = text.trim_end_matches('\r').split('\r');
        while let Some(line) = parts.next() {
            number += 1;
            // Concatenated files may each begin with a byte order mark, and DOS tools end a file with Ctrl-Z.
            let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}'));
            if line.is_empty() || line.starts_with('#') || line.starts_with("//") {
                continue;
            }
            match serde_json::from_str(&replace_lone_surrogates(line)) {
                Ok(object @ Value::Object(_)) => take(Ok(object), number)?,
                _ if is_first && (line.starts_with('[') || line == "{") => {
                    let mut whole = vec![String::new(); number - 1];
                    whole.extend([line].into_iter().chain(parts).map(str::to_owned));
                    for bytes in lines {
                        whole.push(as_text(bytes.with_context(unreadable)?, whole.len() + 1)?);
                    }
                    return read_whole(path, &replace_lone_surrogates(&whole.join("\n")), take);
                }
                Ok(other) => take(Ok(other), number)?,
                Err(cause) => {
                    let fault = message_without_position(&cause);
                    take(
                        Err(anyhow!("{}:{number}:{}: not JSON: {fault}", input::name(path), cause.column())),
                        number,
                    )?
                }
            }
            is_first = false;
        }
    }
    Ok(())
}

fn read_whole(
    path: &Path,
    text: &str,
    mut take: impl FnMut(anyhow::Result<Value>, usize) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let not_json = |cause: serde_json::Error| {
        anyhow!(
            "{}:{}:{}: not JSON: {}",
            input::name(path),
            cause.line(),
            cause.column(),
            message_without_position(&cause)
        )
    };
    let mut line = 1;
    let mut counted = 0;
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.map_err(not_json)?;
        let is_list = document.get().starts_with('[');
        for item in
            if is_list { serde_json::from_str(document.get()).map_err(not_json)? } else { vec![document] }
        {
            let offset = item.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[counted..offset].matches('\n').count();
            counted = offset;
            take(Ok(serde_json::from_str(item.get()).map_err(not_json)?), line)?;
        }
    }
    Ok(())
}

fn message_without_position(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

/// Shows how much of a file has been read, if standard error is a terminal, and erases that on drop.
struct Progress<'a> {
    file: &'a File,
    /// `None` where nothing is shown.
    size: Option<u64>,
    percent: u64,
}

impl<'a> Progress<'a> {
    fn of(file: &'a File) -> Self {
        let size = file.metadata().ok().map(|metadata| metadata.len());
        Self { file, size: size.filter(|size| *size > 0 && std::io::stderr().is_terminal()), percent: 0 }
    }

    fn show(&mut self) {
        let Some(size) = self.size else { return };
        let percent = self.file.stream_position().unwrap_or_default() * 100 / size;
        if std::mem::replace(&mut self.percent, percent) != percent {
            drop(write!(std::io::stderr(), "{percent:>3}%\r"));
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if self.size.is_some() {
            drop(write!(std::io::stderr(), "    \r"));
        }
    }
}
