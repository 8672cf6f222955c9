//! Follows pages as a reader would: runs their commands in one shell, and compares the output with what they show.

use std::{fs, path::Path, process::Command};

use regex::Regex;

use super::fenced_blocks;
use crate::support::*;

const UUID: &str = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
const FAILED: &str = "@@ a command failed";

/// A block of commands, and the block of text after it, if there is one.
struct Step {
    commands: String,
    shown: Option<String>,
}

pub struct Reader {
    shell: Program,
    steps: Vec<Step>,
    /// Where the pages' `127.0.0.1:7420` is.
    pub url: String,
}

impl Reader {
    /// `edits` replace parts of the pages, such as the address of a provider.
    pub fn start(pages: &[&str], edits: &[(&str, &str)]) -> Self {
        let [address, second_address] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let addresses = [("127.0.0.1:7420", address.as_str()), ("127.0.0.1:7421", second_address.as_str())];
        let mut steps: Vec<Step> = Vec::new();
        for page in pages {
            let page = fs::read_to_string(in_checkout(page)).unwrap();
            let page = addresses.iter().chain(edits).fold(page, |page, (from, to)| page.replace(from, to));
            for (language, text) in fenced_blocks(&page) {
                match language {
                    // The tests have built the binary, and have the Python clients on their path.
                    "sh" if text.starts_with("make build") => {}
                    "sh" => steps.push(Step { commands: text.to_owned(), shown: None }),
                    "text" => assert!(steps.last_mut().unwrap().shown.replace(text.to_owned()).is_none()),
                    _ => panic!("a block of {language} would not be tested"),
                }
            }
        }
        let mut script = format!(
            "exec 2>&1; set -o pipefail; trap 'echo {FAILED}' ERR
            export TMPDIR=$PWD; log=$PWD/stdout; ln -s '{}' .\n",
            in_checkout("examples").display()
        );
        for (index, step) in steps.iter().enumerate() {
            // Where a page says ID, a reader copies the id that was printed last.
            let commands =
                step.commands.replace(" ID\n", &format!(" $(grep -oE '{UUID}' \"$log\" | tail -1)\n"));
            script += &format!("{commands}echo '{}'\n", end_of(index));
        }
        let binary = Path::new(env!("CARGO_BIN_EXE_watchbill")).parent().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &(script + "wait")]).env_clear();
        bash.env("PATH", format!("{}:{}", binary.display(), std::env::var("PATH").unwrap()));
        bash.env(
            "PYTHONPATH",
            std::env::join_paths([in_checkout("sdk/python/src"), cached("proxy-clients")]).unwrap(),
        );
        let url = format!("http://{address}");
        bash.env("WATCHBILL_LISTEN", &address).env("WATCHBILL_URL", &url);
        bash.env("OPENAI_API_KEY", "providers-key").env("PYTHONDONTWRITEBYTECODE", "1");
        Self { shell: Program::start(&mut bash), steps, url }
    }

    /// Waits until the commands have printed `words`, and gives all that they have printed.
    pub async fn has_seen(&self, words: &str) -> String {
        self.shell.wrote("stdout", words).await
    }

    /// A file that the commands have written, in whichever folder.
    pub fn file(&self, name: &str) -> String {
        let mut files = walkdir::WalkDir::new(&self.shell.folder).into_iter().map(Result::unwrap);
        fs::read_to_string(files.find(|file| file.file_name() == name).unwrap().path()).unwrap()
    }

    /// Waits for each step, which must succeed and print what its page shows.
    pub async fn finishes(&self) {
        let mut start = 0;
        for (index, Step { commands, shown }) in self.steps.iter().enumerate() {
            let (all, end) = (self.has_seen(&end_of(index)).await, end_of(index));
            let printed = all[start..].split_once(&end).unwrap().0;
            start += printed.len() + end.len();
            assert!(!printed.contains(FAILED), "{commands}\nfailed, and printed\n{printed}");
            if let Some(shown) = shown {
                assert!(
                    is_as_shown(printed, shown),
                    "{commands}\nprinted\n{printed}\nbut the page shows\n{shown}"
                );
            }
        }
    }
}

fn end_of(step: usize) -> String {
    format!("@@ step {step} ended")
}

/// Ids, times, secrets and the widths of columns may differ. In `shown`, a line of `...` stands for any lines, and
/// `…` for any part of one.
fn is_as_shown(printed: &str, shown: &str) -> bool {
    let varying =
        [(UUID, "ID"), (r"\d{4}-\d\d-\d\d(T[\d:.]+Z)?", "TIME"), ("[0-9a-f]{24,}", "SECRET"), (" +", " ")];
    let steady = |text: &str| {
        varying.iter().fold(text.trim().to_owned() + "\n", |text, (pattern, word)| {
            Regex::new(pattern).unwrap().replace_all(&text, *word).into_owned()
        })
    };
    let pattern = String::from_iter(steady(shown).lines().map(|line| match line {
        "..." => r"(.*\n)*".to_owned(),
        _ => regex::escape(line).replace('…', ".*") + "\n",
    }));
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&steady(printed))
}

#[test]
fn output_must_be_what_the_page_shows_apart_from_what_it_leaves_out() {
    assert!(is_as_shown("a\nb   2027-01-01T07:00:00Z\nc 12 d\n", "...\nb 2026-03-02T09:00:00Z\nc … d\n"));
    assert!(!is_as_shown("Refunded 21.\n", "Refunded 20.\n"));
    assert!(!is_as_shown("Applied.\nerror\n", "...\nApplied.\n"));
}
