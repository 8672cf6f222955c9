//! Cuts a stream of server-sent events into frames, and keeps each frame's bytes as they came. Libraries give only the
//! parsed event, and the proxy must pass the bytes on.

use serde_json::Value;

#[derive(Default)]
pub(crate) struct Splitter {
    /// The start of a frame.
    pending: Vec<u8>,
    /// Whether the current line has anything in it.
    is_in_line: bool,
    follows_return: bool,
}

impl Splitter {
    /// The frames that `bytes` complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        let mut start = 0;
        for (place, &byte) in bytes.iter().enumerate() {
            let ends_crlf = std::mem::replace(&mut self.follows_return, byte == b'\r') && byte == b'\n';
            if byte != b'\r' && byte != b'\n' {
                self.is_in_line = true;
            } else if !ends_crlf && !std::mem::take(&mut self.is_in_line) {
                // Clients wait to see what follows a return, so a line feed that has come goes with it.
                let end = place + 1 + usize::from(byte == b'\r' && bytes.get(place + 1) == Some(&b'\n'));
                self.pending.extend(&bytes[start..end]);
                frames.push(std::mem::take(&mut self.pending));
                start = end;
            }
        }
        self.pending.extend(&bytes[start..]);
        frames
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    pub fn take_rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending)
    }
}

#[derive(Default)]
pub(crate) struct Fields {
    pub event: Option<String>,
    pub data: String,
    /// Whether it has JSON outside any field, which a lenient client might read.
    pub has_stray_json: bool,
}

pub(crate) fn fields(frame: &[u8]) -> Fields {
    let mut fields = Fields::default();
    for line in String::from_utf8_lossy(frame).trim_start_matches('\u{feff}').split(['\n', '\r']) {
        let (name, value) = line.split_once(':').unwrap_or((line, ""));
        match name {
            "data" => fields.data.extend([value, "\n"]),
            "event" => fields.event = Some(value.trim().to_owned()),
            "" | "id" | "retry" => {}
            _ => fields.has_stray_json |= line.contains('{'),
        }
    }
    fields
}

/// The event is named after the data's `type`, if that has one.
pub(crate) fn write(data: &Value, out: &mut Vec<u8>) {
    let name = data["type"].as_str().filter(|name| !name.contains(['\n', '\r']));
    let name = name.map(|name| format!("event: {name}\n")).unwrap_or_default();
    out.extend(format!("{name}data: {data}\n\n").bytes());
}
