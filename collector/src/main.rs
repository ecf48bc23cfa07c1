fn main() -> std::process::ExitCode {
    mountwatch_collector::internal::main()
}
