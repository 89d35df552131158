fn main() -> std::process::ExitCode {
    imprint_fetch::cli::main()
}
