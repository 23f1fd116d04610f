//! The `agentflow` program.

fn main() -> std::process::ExitCode {
    agentflow_cli::main()
}
