fn main() -> std::process::ExitCode {
    watchbill::cli::main()
}
