fn main() -> std::process::ExitCode {
    rdmascope::run()
}
