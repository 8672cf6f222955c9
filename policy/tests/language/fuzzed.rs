//! Replays the fuzzer's seeds, and what it has found. A file's name says whether it is valid.

#[path = "../../fuzz/checks.rs"]
mod checks;

use std::fs;

#[test]
fn each_kept_input_is_read_or_refused_as_it_should_be() {
    for parser in ["policy", "expression", "template", "event"] {
        for file in fs::read_dir(format!("{}/fuzz/inputs/{parser}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
            .map(Result::unwrap)
        {
            let is_valid = file.file_name().to_string_lossy().starts_with("valid");
            assert_eq!(
                checks::check(parser, &fs::read_to_string(file.path()).unwrap()),
                is_valid,
                "{file:?}"
            );
        }
    }
}
