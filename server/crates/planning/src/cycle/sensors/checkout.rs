//! Inspects a sensor's git checkout, to hash its content and to detect the sensor's writes. Nothing here modifies
//! the checkout.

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
use watchbill_base::validate;

const GIT_TIMEOUT: Duration = Duration::from_secs(120);

/// Runs git and returns its output. Use only plumbing commands, since `git status` and `git diff` rewrite the index.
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
        false => Err(validate::storable_text(String::from_utf8_lossy(&output.stderr).trim())),
    }
}

fn split_args(line: &str) -> Vec<OsString> {
    line.split(' ').map(OsString::from).collect()
}

/// Splits NUL-separated git output whose entries end in a tab and a path. Yields each path with its whole entry.
fn entries_by_path(list: &[u8]) -> impl Iterator<Item = (PathBuf, &[u8])> {
    list.split(|byte| *byte == 0).filter_map(|entry| {
        let tab = entry.iter().position(|byte| *byte == b'\t')?;
        Some((std::ffi::OsStr::from_bytes(&entry[tab + 1..]).into(), entry))
    })
}

fn is_report_path(path: &Path, reports: &[&Path]) -> bool {
    reports.iter().any(|report| path.starts_with(report))
}

/// Hashes the committed content and the uncommitted changes to tracked files, leaving out the sensors' report paths.
pub async fn content_digest(folder: &Path, reports: &[&Path]) -> Result<String, String> {
    let mut digest = Sha256::new();
    for (_, entry) in entries_by_path(&git(folder, &split_args("ls-tree -r -z HEAD")).await?)
        .filter(|(path, _)| !is_report_path(path, reports))
    {
        digest.update(entry);
    }
    let mut changes = split_args("diff-index --patch --binary --no-ext-diff --no-textconv HEAD -- .");
    changes.extend(
        reports.iter().map(|report| OsString::from_iter([":(exclude,literal)".as_ref(), report.as_os_str()])),
    );
    digest.update(git(folder, &changes).await?);
    Ok(hex::encode(digest.finalize()))
}

/// Maps every path in a checkout, including ignored and untracked ones, to a marker that changes on any write.
pub struct CheckoutSnapshot(BTreeMap<PathBuf, String>);

impl CheckoutSnapshot {
    pub async fn take(folder: &Path) -> Result<Self, String> {
        // A linked worktree keeps `config` and `hooks` in the main worktree's git folder. That folder's other files
        // are not walked, since merely reading a repository touches them.
        let common = git(folder, &split_args("rev-parse --git-common-dir")).await?;
        let root = folder.to_owned();
        let common = folder.join(std::ffi::OsStr::from_bytes(common.trim_ascii_end()));
        let walk = move || {
            let mut marks = file_markers(&root, Path::new(""))?;
            for part in ["config", "hooks"] {
                marks.extend(
                    file_markers(&common.join(part), &Path::new(".git").join(part)).unwrap_or_default(),
                );
            }
            Ok::<_, String>(marks)
        };
        let mut marks = tokio::task::spawn_blocking(walk).await.map_err(|error| error.to_string())??;
        for (path, entry) in entries_by_path(&git(folder, &split_args("ls-files --stage -z")).await?) {
            marks.entry(path).or_default().push_str(&String::from_utf8_lossy(entry));
        }
        let head = git(folder, &split_args("rev-parse HEAD --symbolic-full-name HEAD")).await?;
        let refs = git(folder, &split_args("for-each-ref refs/heads refs/tags refs/stash")).await?;
        marks.extend(
            [(".git/HEAD", head), (".git/refs", refs)]
                .map(|(path, mark)| (path.into(), hex::encode(Sha256::digest(mark)))),
        );
        Ok(Self(marks))
    }

    pub fn differs_at(&self, later: &Self, path: &Path) -> bool {
        self.0.get(path) != later.0.get(path)
    }

    /// The paths that differ in `later`, other than `reports` and their parent folders.
    pub fn written(&self, later: &Self, reports: &[&Path]) -> Vec<String> {
        let paths: BTreeSet<&PathBuf> = self.0.keys().chain(later.0.keys()).collect();
        let leads_to_report = |path: &Path| {
            later.0.get(path).is_some_and(|mark| mark == FOLDER_MARKER)
                && reports.iter().any(|it| it.starts_with(path))
        };
        let written = paths.into_iter().filter(|path| {
            self.differs_at(later, path) && !is_report_path(path, reports) && !leads_to_report(path)
        });
        written.map(|path| path.to_string_lossy().into_owned()).collect()
    }
}

const FOLDER_MARKER: &str = "folder";

/// The change marker of every path under `root`, keyed as if `root` were called `name`.
fn file_markers(root: &Path, name: &Path) -> Result<BTreeMap<PathBuf, String>, String> {
    let mut marks = BTreeMap::new();
    for entry in WalkDir::new(root)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git" || !entry.file_type().is_dir())
    {
        let found = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())));
        let (about, path) = match found {
            Ok(found) => found,
            // Safe to skip: a sensor started by the server cannot write in a folder that the server cannot enter.
            Err(error) if error.depth() > 0 => continue,
            Err(error) => return Err(error.to_string()),
        };
        let mark = match about.is_dir() {
            true => FOLDER_MARKER.to_owned(),
            false => {
                format!("{:?}", (about.ino(), about.size(), about.mode(), about.ctime(), about.ctime_nsec()))
            }
        };
        marks.insert(name.iter().chain(path.strip_prefix(root).unwrap_or(&path)).collect(), mark);
    }
    Ok(marks)
}
