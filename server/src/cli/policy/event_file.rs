//! Reads a file of events. JSON Lines are streamed; an array or indented JSON is read whole.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::{Value, value::RawValue};
use watchbill_policy::{Event, Limits};

const BUFFER_BYTES: usize = 1 << 16;

/// Calls `take` with each event and the fraction of the file read so far.
pub fn read(path: &Path, mut take: impl FnMut(Event, f64)) -> anyhow::Result<()> {
    let unreadable = || format!("{}: cannot be read", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let size = file.metadata().with_context(unreadable)?.len();
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file);
    let mut lines = BufReader::with_capacity(BUFFER_BYTES, decoded).split(b'\n');

    let mut accept = |value: Value, line: usize, done: usize| -> anyhow::Result<()> {
        let event = Event::from_json(value, Limits::default().name_chars);
        take(
            event.map_err(|fault| anyhow!("{}:{line}: {fault}", path.display()))?,
            (done as f64 / size.max(1) as f64).min(1.0),
        );
        Ok(())
    };
    let as_text = |bytes: Vec<u8>, number: usize| {
        String::from_utf8(bytes)
            .map_err(|_| anyhow!("{}:{number}: is not UTF-8; save it as UTF-8", path.display()))
    };
    let mut number = 0;
    let mut done = 0;
    let mut is_first = true;
    while let Some(bytes) = lines.next() {
        let text = as_text(bytes.with_context(unreadable)?, number + 1)?;
        done += text.len() + 1;
        // A carriage return by itself also ends a line.
        let mut parts = text.trim_end_matches('\r').split('\r');
        while let Some(line) = parts.next() {
            number += 1;
            // Concatenated files may each begin with a byte order mark, and DOS tools end a file with Ctrl-Z.
            let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}'));
            if line.is_empty() || line.starts_with('#') || line.starts_with("//") {
                continue;
            }
            match serde_json::from_str(line) {
                Ok(event @ Value::Object(_)) => accept(event, number, done)?,
                _ if is_first && (line.starts_with('[') || line == "{") => {
                    let mut whole = vec![String::new(); number - 1];
                    whole.extend([line].into_iter().chain(parts).map(str::to_owned));
                    for bytes in lines {
                        whole.push(as_text(bytes.with_context(unreadable)?, whole.len() + 1)?);
                    }
                    return read_whole(path, &whole.join("\n"), accept);
                }
                Ok(other) => accept(other, number, done)?,
                Err(cause) => {
                    let fault = message_without_position(&cause);
                    bail!("{}:{number}:{}: not JSON: {fault}", path.display(), cause.column())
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
    mut accept: impl FnMut(Value, usize, usize) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let not_json = |cause: serde_json::Error| {
        anyhow!(
            "{}:{}:{}: not JSON: {}",
            path.display(),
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
            accept(serde_json::from_str(item.get()).map_err(not_json)?, line, offset)?;
        }
    }
    Ok(())
}

fn message_without_position(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}
