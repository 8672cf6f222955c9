//! A sensor's git checkout: what is in it, and whether the sensor has left it as it was. Nothing here writes to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use sha2::{Digest, Sha256};
use tokio::process::Command;
use walkdir::WalkDir;

use crate::validate;

const GIT_TIMEOUT: Duration = Duration::from_secs(120);

/// Only plumbing is asked for, since `git status` and `git diff` rewrite the index.
async fn git(folder: &Path, arguments: &[OsString]) -> Result<Vec<u8>, String> {
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "-C"]).arg(folder).args(arguments);
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(name);
    }
    let output =
        tokio::time::timeout(GIT_TIMEOUT, git.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let output = output
        .map_err(|_| "git took too long".to_owned())?
        .map_err(|error| format!("git cannot be run: {error}"))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(validate::remark(String::from_utf8_lossy(&output.stderr).trim())),
    }
}

fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(OsString::from).collect()
}

/// Of a list whose entries end in a tab and a path, the entries by path.
fn by_path(list: &[u8]) -> impl Iterator<Item = (PathBuf, &[u8])> {
    list.split(|byte| *byte == 0).filter_map(|entry| {
        let tab = entry.iter().position(|byte| *byte == b'\t')?;
        Some((std::ffi::OsStr::from_bytes(&entry[tab + 1..]).into(), entry))
    })
}

fn is_among(path: &Path, reports: &[&Path]) -> bool {
    reports.iter().any(|report| path.starts_with(report))
}

/// Covers committed content and tracked changes, but for sensors' reports.
pub async fn content_digest(folder: &Path, reports: &[&Path]) -> Result<String, String> {
    let mut digest = Sha256::new();
    for (_, entry) in by_path(&git(folder, &words("ls-tree -r -z HEAD")).await?)
        .filter(|(path, _)| !is_among(path, reports))
    {
        digest.update(entry);
    }
    let mut changes = words("diff-index --patch --binary --no-ext-diff --no-textconv HEAD -- .");
    changes.extend(
        reports.iter().map(|report| OsString::from_iter([":(exclude,literal)".as_ref(), report.as_os_str()])),
    );
    digest.update(git(folder, &changes).await?);
    Ok(hex::encode(digest.finalize()))
}

/// Every path with a mark that any write changes, ignored and untracked ones too.
pub struct Snapshot(BTreeMap<PathBuf, String>);

impl Snapshot {
    pub async fn take(folder: &Path) -> Result<Self, String> {
        // A linked worktree keeps these with its main one. Reading a repository touches its other files.
        let common = git(folder, &words("rev-parse --git-common-dir")).await?;
        let (root, common) =
            (folder.to_owned(), folder.join(std::ffi::OsStr::from_bytes(common.trim_ascii_end())));
        let walk = move || {
            let mut marks = files(&root, Path::new(""))?;
            for part in ["config", "hooks"] {
                marks.extend(files(&common.join(part), &Path::new(".git").join(part)).unwrap_or_default());
            }
            Ok::<_, String>(marks)
        };
        let mut marks = tokio::task::spawn_blocking(walk).await.map_err(|error| error.to_string())??;
        for (path, entry) in by_path(&git(folder, &words("ls-files --stage -z")).await?) {
            marks.entry(path).or_default().push_str(&String::from_utf8_lossy(entry));
        }
        let head = git(folder, &words("rev-parse HEAD --symbolic-full-name HEAD")).await?;
        let refs = git(folder, &words("for-each-ref refs/heads refs/tags refs/stash")).await?;
        marks.extend(
            [(".git/HEAD", head), (".git/refs", refs)]
                .map(|(path, mark)| (path.into(), hex::encode(Sha256::digest(mark)))),
        );
        Ok(Self(marks))
    }

    pub fn differs_at(&self, later: &Self, path: &Path) -> bool {
        self.0.get(path) != later.0.get(path)
    }

    /// The paths that differ in `later`, other than `reports` and the folders that lead to them.
    pub fn written(&self, later: &Self, reports: &[&Path]) -> Vec<String> {
        let paths: BTreeSet<&PathBuf> = self.0.keys().chain(later.0.keys()).collect();
        let leads_to_report = |path: &Path| {
            later.0.get(path).is_some_and(|mark| mark == FOLDER)
                && reports.iter().any(|it| it.starts_with(path))
        };
        let written = paths.into_iter().filter(|path| {
            self.differs_at(later, path) && !is_among(path, reports) && !leads_to_report(path)
        });
        written.map(|path| path.to_string_lossy().into_owned()).collect()
    }
}

const FOLDER: &str = "folder";

/// What is under `root`, as if that were called `name`.
fn files(root: &Path, name: &Path) -> Result<BTreeMap<PathBuf, String>, String> {
    let mut marks = BTreeMap::new();
    for entry in WalkDir::new(root)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git" || !entry.file_type().is_dir())
    {
        let found = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())));
        let (about, path) = match found {
            Ok(found) => found,
            // What the server cannot enter, a sensor that it starts cannot write in either.
            Err(error) if error.depth() > 0 => continue,
            Err(error) => return Err(error.to_string()),
        };
        let mark = match about.is_dir() {
            true => FOLDER.to_owned(),
            false => {
                format!("{:?}", (about.ino(), about.size(), about.mode(), about.ctime(), about.ctime_nsec()))
            }
        };
        marks.insert(name.iter().chain(path.strip_prefix(root).unwrap_or(&path)).collect(), mark);
    }
    Ok(marks)
}
