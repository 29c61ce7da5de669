//! The `lanyard` command.

fn main() -> std::process::ExitCode {
    lanyard::main()
}
