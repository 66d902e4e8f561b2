//! What stops a command, sorted by whose problem it is.

use std::fmt::Display;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user can fix it, in a file or on the command line.
    #[error("{0}")]
    Input(String),
    /// This host cannot do it: a missing program, a failed download, a full disk.
    #[error("{0}")]
    Host(String),
    /// A server says that it does not have a file. This is the host's problem too, but asking again will not help.
    #[error("{0}")]
    NotFound(String),
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Says what was being done, and keeps the kind.
    pub fn during(self, doing: impl Display) -> Self {
        match self {
            Self::Input(why) => Self::Input(format!("{doing}: {why}")),
            Self::Host(why) => Self::Host(format!("{doing}: {why}")),
            Self::NotFound(why) => Self::NotFound(format!("{doing}: {why}")),
            Self::Interrupted => self,
        }
    }
}

/// Turns another library's error into ours, with what was being done.
pub trait Blame<T> {
    fn or_input(self, doing: impl Display) -> Result<T>;
    fn or_host(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Blame<T> for Result<T, E> {
    fn or_input(self, doing: impl Display) -> Result<T> {
        self.map_err(|why| Error::Input(format!("{doing}: {why}")))
    }

    fn or_host(self, doing: impl Display) -> Result<T> {
        self.map_err(|why| Error::Host(format!("{doing}: {why}")))
    }
}

/// For work that reads the user's file and writes our own: trouble with storage is the host's,
/// and anything else is the file's.
pub fn blame_file(doing: impl Display, error: &std::io::Error) -> Error {
    use std::io::ErrorKind::{QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let text = format!("{doing}: {error}");
    match error.kind() {
        StorageFull | QuotaExceeded | ReadOnlyFilesystem => Error::Host(text),
        _ => Error::Input(text),
    }
}
