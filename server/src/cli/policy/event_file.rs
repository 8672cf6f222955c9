//! Reads a file of events. JSON Lines are streamed; an array or indented JSON is read whole.

use std::{
    fs::File,
    io::{BufRead, BufReader, Cursor},
    path::Path,
};

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, value::RawValue};
use watchbill_policy::{Event, Limits};

use crate::encoding::{decode_text, read_text_file};

const BUFFER_BYTES: usize = 1 << 16;

/// Gives `take` each event, with the share of the file that has been read.
pub fn read(path: &Path, mut take: impl FnMut(Event, f64)) -> anyhow::Result<()> {
    let unreadable = || format!("{}: cannot be read", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let mut size = file.metadata().with_context(unreadable)?.len();
    let mut reader: Box<dyn BufRead> = Box::new(BufReader::with_capacity(BUFFER_BYTES, file));
    let start = reader.fill_buf().with_context(unreadable)?;
    let is_utf16 = start.starts_with(&[0xff, 0xfe]) || start.starts_with(&[0xfe, 0xff]);
    if is_utf16 || (start.contains(&b'\r') && !start.contains(&b'\n')) {
        let text = read_text_file(path)?.replace("\r\n", "\n").replace('\r', "\n");
        size = text.len() as u64;
        reader = Box::new(Cursor::new(text));
    }

    let mut accept = |value: Value, line: usize, done: usize| -> anyhow::Result<()> {
        let event = Event::from_json(value, Limits::default().name_chars);
        take(
            event.map_err(|fault| anyhow!("{}:{line}: {fault}", path.display()))?,
            done as f64 / size.max(1) as f64,
        );
        Ok(())
    };
    let (mut bytes, mut done, mut is_first) = (Vec::new(), 0, true);
    for number in 1.. {
        bytes.clear();
        done += reader.read_until(b'\n', &mut bytes).with_context(unreadable)?;
        if bytes.is_empty() {
            break;
        }
        let line = str::from_utf8(&bytes)
            .map_err(|_| anyhow!("{}:{number}: is not UTF-8; save it as UTF-8", path.display()))?;
        // Joined files may each have begun with a byte order mark, and DOS tools end with a Ctrl-Z.
        let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}'));
        if line.is_empty() || line.starts_with('#') || line.starts_with("//") {
            continue;
        }
        match serde_json::from_str(line) {
            Ok(event @ Value::Object(_)) => accept(event, number, done)?,
            _ if is_first && (line.starts_with('[') || line == "{") => {
                let mut rest = format!("{}{line}\n", "\n".repeat(number - 1)).into_bytes();
                reader.read_to_end(&mut rest).with_context(unreadable)?;
                let text =
                    decode_text(&rest).map_err(|fault| anyhow!("{}: the file {fault}", path.display()))?;
                return read_whole(path, &text, accept);
            }
            Ok(other) => accept(other, number, done)?,
            Err(cause) => {
                bail!("{}:{number}:{}: not JSON: {}", path.display(), cause.column(), without_place(&cause))
            }
        }
        is_first = false;
    }
    Ok(())
}

fn read_whole(
    path: &Path,
    text: &str,
    mut accept: impl FnMut(Value, usize, usize) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let not_json = |cause: serde_json::Error| {
        anyhow!("{}:{}:{}: not JSON: {}", path.display(), cause.line(), cause.column(), without_place(&cause))
    };
    let (mut line, mut counted) = (1, 0);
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

fn without_place(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}
