//! Runs the binary's commands in a folder of files, against a server if there is one.

use std::{
    fs,
    io::{Seek, Write},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Api, assert_says, watchbill};

pub struct CommandLine {
    pub folder: TempDir,
    server: Option<Api>,
}

#[derive(Debug, PartialEq)]
pub struct Finished {
    pub code: i32,
    pub output: String,
    pub errors: String,
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

impl CommandLine {
    pub fn offline() -> Self {
        Self { folder: TempDir::new().unwrap(), server: None }
    }

    /// `server` gives the address and the token.
    pub fn of(server: &Api) -> Self {
        Self { server: Some(server.clone()), ..Self::offline() }
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Runs any program in the folder, with the server in its environment.
    pub fn finish(&self, command: &mut Command) -> Finished {
        if let Some(Api { url, token: Some(token), .. }) = &self.server {
            command.env("WATCHBILL_URL", url).env("WATCHBILL_TOKEN", token);
        }
        let done = command.current_dir(&self.folder).output().unwrap();
        let [output, errors] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished { code: done.status.code().unwrap(), output, errors }
    }

    /// The arguments are separated by spaces.
    pub fn with_input(&self, arguments: &str, input: impl AsRef<[u8]>) -> Finished {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).and_then(|()| stdin.rewind()).unwrap();
        self.finish(watchbill().args(arguments.split(' ')).stdin(stdin))
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let done = self.with_input(arguments, "");
        assert_eq!(done.code, 0, "watchbill {arguments}: {}", done.errors);
        done.output
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    /// One value for each line of the output.
    #[track_caller]
    pub fn json_lines(&self, arguments: &str) -> Value {
        self.run(arguments).lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
    }

    /// The errors of a command that must fail, which must hold `words`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &str) -> String {
        let done = self.with_input(arguments, "");
        assert_ne!(done.code, 0, "watchbill {arguments}: {}", done.output);
        assert_says(&done.errors, words);
        done.errors
    }
}
