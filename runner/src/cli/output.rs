//! Standard output for results, and standard error for all else.

use kmatrix_core::error::{Blame, Result};
use kmatrix_core::text::{printable, secrets};
use std::io::{self, Write};
use std::sync::LazyLock;

/// The progress bars at the foot of the terminal. Whatever else is printed goes above them.
pub static BARS: LazyLock<indicatif::MultiProgress> = LazyLock::new(indicatif::MultiProgress::new);

/// Standard output, for which a reader that has had enough (`| head`) is no error.
pub struct Stdout;

fn ignoring_closed_pipe<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(instead) } else { Err(error) })
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        ignoring_closed_pipe(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        ignoring_closed_pipe(io::stdout().flush(), ())
    }
}

pub fn print(text: &str) -> Result<()> {
    let write = || Stdout.write_all(printable(text).as_bytes()).and_then(|()| Stdout.flush());
    BARS.suspend(write).or_host("cannot write the results")
}

pub fn print_or_save(text: &str, file: Option<&std::path::Path>) -> Result<()> {
    let Some(file) = file else { return print(text) };
    crate::atomic::write(file, printable(text))
}

pub fn is_terminal() -> bool {
    io::IsTerminal::is_terminal(&io::stdout())
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let (json, _) = crate::store::secrets::encode(value, true).or_host("cannot write the results")?;
    print(&(json + "\n"))
}

pub fn tell(line: &str) {
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{}", printable(&secrets::hide(line))));
}

/// `COLUMNS`, else the terminal's, else what suits a log.
pub fn width() -> usize {
    let set = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    set.or_else(|| terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into()))
        .unwrap_or(100)
        .max(20)
}
