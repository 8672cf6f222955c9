fn main() {
    // A release build embeds the dashboard, so a new dashboard needs a new binary. A debug build
    // reads the folder as it runs.
    let release = std::env::var("PROFILE").is_ok_and(|profile| profile == "release");
    println!("cargo::rerun-if-changed={}", if release { "../web/dist" } else { "build.rs" });
}
