//! The docs, held against the product.

mod reader;
mod reference;
mod walkthroughs;

use std::{fs, path::PathBuf};

use crate::support::in_checkout;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = walkdir::WalkDir::new(in_checkout("docs")).into_iter().map(|entry| entry.unwrap().into_path());
    let paths = docs
        .chain(["README.md", "CONTRIBUTING.md"].map(in_checkout))
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The language and the text of each block of code.
fn fenced_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}
