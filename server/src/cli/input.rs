//! Finds and opens the files that a command is given: files, folders and standard input, each plain or gzipped.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader, Read},
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, anyhow, ensure};
use flate2::bufread::MultiGzDecoder;
use walkdir::WalkDir;
use watchbill_base::encoding::decode_text;

/// The extensions of policies, their tests and fleet files.
pub const DOCUMENTS: &[&str] = &["yaml", "yml", "json"];
/// The extensions of files of events or chat logs.
pub const RECORDINGS: &[&str] = &["jsonl", "ndjson", "json"];

pub const BUFFER_BYTES: usize = 1 << 16;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A small gzip file can hold gigabytes, and a document is read whole.
const MAX_DOCUMENT_MIB: u64 = 64;

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages call the file.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { super::printable(&path.to_string_lossy()) }
}

pub fn unreadable(path: &Path) -> String {
    format!("{}: cannot be read", name(path))
}

/// The file's name without its extension and any `.gz`, if the extension is one of these.
pub fn stem<'a>(path: &'a Path, extensions: &[&str]) -> Option<&'a str> {
    let ends_in =
        |path: &Path, known: &str| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(known));
    let plain = if ends_in(path, "gz") { Path::new(path.file_stem()?) } else { path };
    plain.file_stem()?.to_str().filter(|_| extensions.iter().any(|known| ends_in(plain, known)))
}

/// Replaces each folder with the files below it that have one of these extensions, in the order of their names.
/// Hidden files and folders are left out, and a file that is reached twice is listed once.
pub fn expand(paths: &[PathBuf], extensions: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if is_stdin(path) || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let found = search(path, extensions)?;
        ensure!(!found.is_empty(), "{}: the folder has no .{} file", name(path), extensions.join(" or ."));
        files.extend(found);
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

fn search(folder: &Path, extensions: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let is_hidden = |path: &Path| {
        path != folder && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let mut found = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && stem(entry.path(), extensions).is_some() => {
                found.push(entry.into_path())
            }
            Ok(_) => {}
            // An editor's lock file is a hidden link that leads nowhere.
            Err(fault) if fault.path().is_some_and(is_hidden) => {}
            Err(fault) => return Err(anyhow!("{}: {fault}", unreadable(folder))),
        }
    }
    Ok(found)
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> anyhow::Result<File> {
    static IS_STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
    if !is_stdin(path) {
        return File::open(path).with_context(|| unreadable(path));
    }
    ensure!(!IS_STDIN_TAKEN.swap(true, Ordering::Relaxed), "standard input (-) can be given only once");
    Ok(std::io::stdin().as_fd().try_clone_to_owned().with_context(|| unreadable(path))?.into())
}

/// The file's content, which is decompressed if it starts as gzip does.
pub fn decompressed(file: &File) -> std::io::Result<Box<dyn Read + '_>> {
    let mut stored = BufReader::with_capacity(BUFFER_BYTES, file);
    let is_gzipped = stored.fill_buf()?.starts_with(&GZIP_MAGIC);
    Ok(if is_gzipped { Box::new(MultiGzDecoder::new(stored)) } else { Box::new(stored) })
}

pub fn text(path: &Path) -> anyhow::Result<String> {
    let (file, limit, mut bytes) = (open(path)?, MAX_DOCUMENT_MIB << 20, Vec::new());
    let length = decompressed(&file)
        .and_then(|content| content.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| unreadable(path))?;
    ensure!(length as u64 <= limit, "{}: the file holds more than {MAX_DOCUMENT_MIB} MiB", name(path));
    decode_text(&bytes).map_err(|fault| anyhow!("{}: the file {fault}", name(path)))
}
