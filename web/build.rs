fn main() -> Result<(), Box<dyn std::error::Error>> {
    cynic_codegen::register_schema("watchbill").from_sdl_file("../schema.graphql")?.as_default()?;
    // wasm-bindgen reads this section, which stripping would remove with the names.
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32") {
        println!("cargo::rustc-link-arg-bins=--keep-section=target_features");
    }
    Ok(())
}
