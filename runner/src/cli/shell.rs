//! `kmatrix shell`

use super::progress::Progress;
use super::{Exit, MatrixArguments, output};
use crate::provision::cache::Cache;
use crate::engine;
use kmatrix_core::error::{Blame, Error, Result};
use crate::vm::AccelChoice;
use kmatrix_core::matrix::Plan;
use kmatrix_core::text::suggestion;
use crate::trial::{Ending, Visit};
use nix::sys::termios::{self, SetArg, Termios};
use std::io::{IsTerminal, Read, Write};
use std::sync::mpsc::{Receiver, sync_channel};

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
    /// How guests run
    #[arg(long, value_enum, default_value = "auto")]
    accel: AccelChoice,
    /// A command to run in place of the shell. Its exit status becomes ours
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

/// The plan with only the chosen cell.
fn narrowed(mut plan: Plan, id: Option<&str>) -> Result<Plan> {
    let ids = || plan.cells.iter().map(|cell| cell.id.as_str());
    let index = match id {
        Some(id) => ids()
            .position(|known| known == id)
            .ok_or_else(|| format!("there is no cell `{id}`; {}", suggestion(id, ids().take(50)))),
        None if plan.cells.len() == 1 => Ok(0),
        None => Err(format!("choose a cell with --cell: {}", ids().take(50).collect::<Vec<_>>().join(", "))),
    };
    plan.cells = vec![plan.cells.swap_remove(index.map_err(Error::Input)?)];
    plan.comparisons.clear();
    Ok(plan)
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    crate::interrupt::install()?;
    let plan = narrowed(arguments.matrix.load()?, arguments.cell.as_deref())?;
    let progress = Progress::default();
    let events = |event| progress.show(event);
    let cache = Cache::open(&events)?;
    let (lab, header) = engine::equip(
        &cache,
        engine::hypervisor(&plan, arguments.accel, &Default::default())?,
        &plan,
        false,
    )?;
    let logs = tempfile::Builder::new()
        .prefix("kmatrix-shell-")
        .tempdir()
        .or_host("cannot make a folder for the consoles")?;
    let interactive = arguments.command.is_empty() && std::io::stdin().is_terminal();
    let size = terminal_size::terminal_size().map_or((24, 80), |(width, height)| (height.0, width.0));
    let visit = Visit {
        cell: &plan.cells[0],
        node: arguments.on.as_deref(),
        gdb_port: arguments.gdb,
        command: &arguments.command,
        terminal: interactive.then_some(size),
        logs: logs.path(),
    };
    output::tell(&format!("booting {} under {}", visit.cell.id, header.machines()));
    let mut raw_mode = None;
    let keyboard = || {
        raw_mode = interactive.then(RawMode::enter).flatten();
        standard_input(interactive)
    };
    let ending = visit.run(&lab, keyboard, &mut |is_error, bytes| {
        let _ = if is_error {
            std::io::stderr().write_all(bytes)
        } else {
            output::Stdout.write_all(bytes).and_then(|()| output::Stdout.flush())
        };
    });
    drop(raw_mode);
    match ending? {
        Ending::Exited(status) => Ok(Exit::Verbatim(status)),
        Ending::Failed(failure) => {
            // The message points at the console, so that has to stay.
            output::tell(&format!("error: {}", failure.describe(&logs.keep())));
            Ok(Exit::CellFailed)
        }
    }
}

/// Chunks of standard input, until it ends. A command is not given the terminal's.
fn standard_input(interactive: bool) -> Receiver<Vec<u8>> {
    let (sender, chunks) = sync_channel(4);
    if interactive || !std::io::stdin().is_terminal() {
        std::thread::spawn(move || {
            let mut buffer = vec![0; 32 << 10];
            while let Ok(length @ 1..) = std::io::stdin().read(&mut buffer)
                && sender.send(buffer[..length].to_vec()).is_ok()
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
