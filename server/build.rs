//! A release build embeds the dashboard, and first builds it if it is missing and its tools are at hand.
//! A debug build reads its folder as it runs.

use std::{env, path::Path, process::Command};

fn main() {
    if env::var("PROFILE").is_ok_and(|profile| profile != "release") {
        println!("cargo::rerun-if-changed=build.rs");
        return;
    }
    println!("cargo::rerun-if-changed=../web/dist");
    if Path::new("../web/dist/index.html").exists() {
        return;
    }
    if let Err(cause) = build_dashboard() {
        // Cargo would take a folder that is missing for one that has changed, at every build.
        drop(std::fs::create_dir_all("../web/dist"));
        for line in include_str!("src/http/no-dashboard.txt").lines().chain(cause.lines().next_back()) {
            println!("cargo::warning={line}");
        }
    }
}

fn build_dashboard() -> Result<(), String> {
    let mut script = Command::new("../scripts/build-dashboard");
    // These describe the server's build, and would mislead the dashboard's.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if ["RUSTC", "RUSTDOC", "CARGO_ENCODED_RUSTFLAGS", "CARGO_CFG_", "CARGO_PKG_"]
            .iter()
            .any(|start| text.starts_with(start))
            || text == "CARGO"
        {
            script.env_remove(name);
        }
    }
    if env::var_os("CARGO_TARGET_DIR").is_none() {
        script.env("CARGO_TARGET_DIR", env::var_os("OUT_DIR").unwrap_or_default());
    }
    let output = script.arg("--install-nothing").output().map_err(|cause| cause.to_string())?;
    output.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())
}
