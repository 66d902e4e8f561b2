//! The `kmatrix` program.

fn main() -> std::process::ExitCode {
    kmatrix::cli::main()
}
