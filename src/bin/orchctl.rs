fn main() -> std::process::ExitCode {
    orch_cli::main()
}
