fn main() -> std::process::ExitCode {
    heimdall_supervisor::main()
}
