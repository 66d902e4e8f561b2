//! The debug log: in a run's folder always, and on standard error when it is asked for.

use kmatrix_core::error::{Blame, Result};
use kmatrix_core::text::secrets;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

/// The target of lines that the user is shown anyway, and that standard error need not repeat.
pub const SHOWN: &str = "kmatrix::shown";

const OUR_CRATE: &str = "kmatrix";
const VARIABLE: &str = "KMATRIX_LOG";
pub const FILE_NAME: &str = "debug.log";
/// Many commands never have a folder, so what waits for one must not grow without end.
const BACKLOG_LIMIT: usize = 1 << 20;

static LOG: Mutex<DebugLog> = Mutex::new(DebugLog::Waiting(Vec::new()));

/// Starts the log. `verbosity` counts the `-v` flags, and `show` puts a line on standard error.
pub fn start(verbosity: u8, show: impl Fn(&str) + Clone + Send + Sync + 'static) {
    let variable = std::env::var(VARIABLE).unwrap_or_default();
    let wanted = wanted_on_stderr(verbosity, &variable).unwrap_or_else(|error| {
        show(&format!("warning: {error}"));
        Targets::new()
    });
    let to_stderr = fmt::layer()
        .with_writer(move || {
            let show = show.clone();
            Lines(move |line: &[u8]| show(String::from_utf8_lossy(line).trim_end()))
        })
        .with_filter(wanted.with_target(SHOWN, LevelFilter::OFF));
    let to_file = fmt::layer()
        .with_writer(|| {
            Lines(|line: &[u8]| log().append(secrets::hide(&String::from_utf8_lossy(line)).as_bytes()))
        })
        .with_filter(Targets::new().with_target(OUR_CRATE, LevelFilter::DEBUG));
    // This fails only if a log was started already, and that one will do.
    let _ =
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(to_stderr).with(to_file));
    tracing::debug!("kmatrix {}", env!("CARGO_PKG_VERSION"));
}

/// From now on the log is appended to `debug.log` in `folder`, starting with what was logged before.
///
/// It fails only if there is no such folder. A run is worth more than its log, so whatever cannot be
/// written is dropped without a word.
pub fn also_write_to(folder: &Path) -> Result<()> {
    folder.metadata().or_host(format_args!("cannot keep a log in {}", folder.display()))?;
    log().move_to(&folder.join(FILE_NAME));
    Ok(())
}

/// The flag is nearer to hand than the variable, so it wins.
fn wanted_on_stderr(verbosity: u8, variable: &str) -> Result<Targets> {
    let (ours, libraries) = match verbosity {
        0 if variable.is_empty() => return Ok(Targets::new()),
        0 => return variable.parse::<Targets>().or_input(format_args!("{VARIABLE} is ignored")),
        1 => (LevelFilter::DEBUG, LevelFilter::OFF),
        2 => (LevelFilter::TRACE, LevelFilter::DEBUG),
        _ => (LevelFilter::TRACE, LevelFilter::TRACE),
    };
    Ok(Targets::new().with_target(OUR_CRATE, ours).with_default(libraries))
}

fn log() -> MutexGuard<'static, DebugLog> {
    LOG.lock().unwrap_or_else(PoisonError::into_inner)
}

enum DebugLog {
    /// There is no folder yet, and these are the lines so far.
    Waiting(Vec<u8>),
    Open(File),
    Unwritable,
}

impl DebugLog {
    fn append(&mut self, lines: &[u8]) {
        match self {
            Self::Waiting(backlog) if backlog.len() < BACKLOG_LIMIT => backlog.extend_from_slice(lines),
            Self::Open(file) => _ = file.write_all(lines),
            Self::Waiting(_) | Self::Unwritable => {}
        }
    }

    fn move_to(&mut self, path: &Path) {
        let opened = File::options().create(true).append(true).open(path);
        if let Self::Waiting(backlog) = std::mem::replace(self, opened.map_or(Self::Unwritable, Self::Open)) {
            self.append(&backlog);
        }
    }
}

/// Hands each write to a function. The formatter writes an event whole, so each is a line.
struct Lines<F>(F);

impl<F: Fn(&[u8])> Write for Lines<F> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        (self.0)(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracing::Level;

    #[test]
    fn file_keeps_its_old_lines_and_gets_those_from_before_it_was_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "last run\n").unwrap();
        let mut log = DebugLog::Waiting(Vec::new());
        log.append(b"before\n");
        log.move_to(file.path());
        log.append(b"after\n");
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "last run\nbefore\nafter\n");
    }

    #[test]
    fn log_that_cannot_be_opened_or_written_drops_its_lines_and_works_again_elsewhere() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = DebugLog::Waiting(Vec::new());
        for unwritable in [folder.path(), Path::new("/dev/full")] {
            log.move_to(unwritable);
            log.append(b"lost\n");
        }
        let file = folder.path().join(FILE_NAME);
        log.move_to(&file);
        log.append(b"kept\n");
        assert_eq!(std::fs::read_to_string(file).unwrap(), "kept\n");
    }

    #[test]
    fn lines_that_wait_for_a_folder_are_bounded() {
        let mut log = DebugLog::Waiting(Vec::new());
        log.append(&vec![b'a'; BACKLOG_LIMIT]);
        log.append(b"b");
        assert!(matches!(log, DebugLog::Waiting(backlog) if backlog.len() == BACKLOG_LIMIT));
    }

    #[test]
    fn each_flag_shows_more_and_the_variable_counts_only_without_one() {
        let lines = [
            ("kmatrix::vm", Level::DEBUG),
            ("kmatrix::trial", Level::TRACE),
            ("hyper", Level::DEBUG),
            ("hyper", Level::TRACE),
        ];
        for (verbosity, variable, expected) in [
            (0, "", [false, false, false, false]),
            (1, "", [true, false, false, false]),
            (2, "", [true, true, true, false]),
            (3, "", [true, true, true, true]),
            (0, "debug", [true, false, true, false]),
            (0, "kmatrix::trial=trace", [false, true, false, false]),
            (1, "trace", [true, false, false, false]),
        ] {
            let wanted = wanted_on_stderr(verbosity, variable).unwrap();
            let shown = lines.map(|(target, level)| wanted.would_enable(target, &level));
            assert_eq!(shown, expected, "{verbosity} {variable}");
        }
        assert!(wanted_on_stderr(0, "kmatrix=loud").is_err());
    }
}
