//! `kmatrix shell`

use super::hosting::AccelFlag;
use super::{Exit, MatrixArguments, output};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::run::{add_to_guests, only_cell, prepare_shell};
use crate::trial::{ShellEnding, ShellSession, Terminal};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::recipe::ToolSet;
use kmatrix_core::yaml::Word;
use nix::sys::termios::{self, SetArg, Termios};
use std::io::{IsTerminal, Read, Write};
use tokio::sync::mpsc::{Receiver, channel};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    matrix: MatrixArguments,
    /// The cell's id, as `kmatrix plan` lists it. Needed if there are several
    #[arg(long, value_name = "ID")]
    cell: Option<String>,
    /// `client`, `server`, or `client-2` and so on [default: the first client]
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
    /// Open a gdb stub for that node on this port of the loopback address
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "1234")]
    gdb: Option<u16>,
    /// Bring perf, tcpdump, nfsstat and trace-cmd
    #[arg(long)]
    tools: bool,
    /// Bring this package of Debian's
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    package: Vec<Word>,
    /// Load this module, with those that it needs, in each kernel that has it
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    module: Vec<String>,
    /// How guests run
    #[arg(long, value_enum, default_value = "auto")]
    accel: AccelFlag,
    /// A command to run in place of the shell. Its exit status becomes ours
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    let mut plan = only_cell(
        arguments.matrix.load(context)?.telling(|warning| context.warn(warning)),
        arguments.cell.as_deref(),
    )?;
    let mut packages = Vec::from_iter(arguments.package.iter().map(|Word(name)| name.clone()));
    packages.extend(ToolSet::Debugging.packages().filter(|_| arguments.tools));
    if !packages.is_empty() {
        packages.extend(ToolSet::Shell.packages());
    }
    add_to_guests(&mut plan, &packages, &arguments.module);
    let run =
        prepare_shell(&Provisioner::open(context)?, &mut plan, &arguments.module, arguments.accel.into())?;
    let logs = tempfile::Builder::new()
        .prefix("kmatrix-shell-")
        .tempdir()
        .or_host("cannot make a folder for the consoles")?;
    let interactive = arguments.command.is_empty() && std::io::stdin().is_terminal();
    let size = terminal_size::terminal_size().map_or((24, 80), |(width, height)| (height.0, width.0));
    let session = ShellSession {
        cell: &plan.cells[0],
        node: arguments.on.as_deref(),
        gdb_port: arguments.gdb,
        command: &arguments.command,
        terminal_size: interactive.then_some(size),
        logs: logs.path(),
    };
    let mut raw_mode = None;
    let open_keyboard = &mut || {
        raw_mode = interactive.then(RawMode::enter).flatten();
        standard_input(interactive)
    };
    let show = &mut |is_error: bool, bytes: &[u8]| {
        let _ = if is_error {
            std::io::stderr().write_all(bytes)
        } else {
            output::Stdout.write_all(bytes).and_then(|()| output::Stdout.flush())
        };
    };
    let ending = session.run(&run, Terminal { open_keyboard, show });
    drop(raw_mode);
    match ending? {
        ShellEnding::Exited(status) => Ok(Exit::Verbatim(status)),
        ShellEnding::Failed(failure) => {
            // The message points at the console, so that has to stay.
            output::tell(&format!("error: {}", failure.describe(&logs.keep())));
            Ok(Exit::CellFailed)
        }
    }
}

/// Chunks of standard input, until it ends. A command is not given the terminal's. A read of it cannot be
/// cancelled, so it has a plain thread that nobody waits for.
fn standard_input(interactive: bool) -> Receiver<Vec<u8>> {
    let (sender, chunks) = channel(4);
    if interactive || !std::io::stdin().is_terminal() {
        std::thread::spawn(move || {
            let mut buffer = vec![0; 32 << 10];
            while let Ok(length @ 1..) = std::io::stdin().read(&mut buffer)
                && sender.blocking_send(buffer[..length].to_vec()).is_ok()
            {}
        });
    }
    chunks
}

/// Hands every key to the guest, ^C included, until dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<Self> {
        let before = termios::tcgetattr(std::io::stdin()).ok()?;
        let mut raw = before.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(std::io::stdin(), SetArg::TCSADRAIN, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(std::io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}
