use std::process::ExitCode;

fn main() -> ExitCode {
    admitd::main()
}
