//! The whole userspace of a kmatrix guest: PID 1, taking its orders from the runner.

mod appliance;
mod channel;
mod client;
mod counters;
mod daemon;
mod failure;
mod init;
mod kernel_files;
mod modules;
mod network;
mod node;
mod observer;
mod pipes;
mod readings;
mod recovery;
mod rpc;
mod server;
mod shell;
mod suite;
mod tools;
mod workload;

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::process::id() != 1 {
        eprintln!("kmatrix-agent runs only as PID 1 of a guest; use `kmatrix run`");
        return ExitCode::from(2);
    }
    std::panic::set_hook(Box::new(|info| fatal(&info.to_string())));
    let Err(error) = serve();
    fatal(&format!("{error:#}"));
    ExitCode::FAILURE
}

fn serve() -> anyhow::Result<std::convert::Infallible> {
    init::boot()?;
    init::hurried(modules::load_early)?;
    match appliance::config()? {
        Some(config) => {
            appliance::serve(config, |stream, config| channel::session(stream, Some(config)).is_unfinished)
        }
        None => channel::serve(),
    }
}

/// Names the cause on the console, where the runner finds it ahead of the kernel's panic over a dead init.
fn fatal(cause: &str) {
    eprintln!("{}{}", kmatrix_protocol::FATAL_PREFIX, cause.replace('\n', " "));
    let _ = nix::sys::termios::tcdrain(std::io::stderr());
}
