fn main() -> std::process::ExitCode {
    heimdall_worker_sql::main()
}
