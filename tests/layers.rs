//! The server's imports follow the order in docs/architecture.md.

use std::{fs, path::Path};

fn source_of(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| source_of(&entry.unwrap().path())).collect();
    }
    fs::read_to_string(path).unwrap().lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The first segment of each path after a `crate::`, inside braces or not.
fn modules_named_in(source: &str) -> Vec<&str> {
    fn word(text: &str) -> &str {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    }
    let mut modules = Vec::new();
    for rest in source.split("crate::").skip(1) {
        modules.push(word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => modules.push(word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    modules.retain(|module| !module.is_empty());
    modules
}

#[test]
fn imports_point_down_the_documented_list() {
    let listing = include_str!("../docs/architecture.md")
        .split("```")
        .find(|block| block.starts_with("\nedges"))
        .unwrap();
    let order: Vec<&str> = listing.lines().flat_map(|line| line.split_whitespace().skip(1)).collect();
    let place = |module: &str| {
        order.iter().position(|listed| *listed == module).unwrap_or_else(|| panic!("{module} is not listed"))
    };

    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if !["lib", "main"].contains(&module) {
            for imported in modules_named_in(&source_of(&path)) {
                assert!(
                    place(imported) >= place(module),
                    "{module} imports {imported}, which stands above it"
                );
            }
        }
    }
}
