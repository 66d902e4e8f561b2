//! Programs of file-system calls: the verbs that they can have, and the job that runs one.
//!
//! [`Verb::form`] is the one description of a verb. The parser, the generator, the shrinker and the writer of C all read it.

use serde::{Deserialize, Serialize};

/// The most bytes in a given file, in one call, and before an offset.
pub const LONGEST: u64 = 4 << 20;
pub const LONGEST_PROGRAM: usize = 64;
/// `read-pieces` and `write-pieces` cut their length into so many.
pub const PIECES: i64 = 64;
/// When the given files were last changed, in seconds since 1970. `stat` calls any later time recent.
pub const GIVEN_TIME: u32 = 1_100_000_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProgramJob {
    /// The program's folder as the first client sees it, and as the second does.
    pub folders: [String; 2],
    /// Otherwise the server runs it in its export.
    pub is_on_nfs: bool,
    /// If there is any, the job makes the folder and puts these in it.
    pub given: Option<Vec<Given>>,
    pub steps: Vec<ProgramStep>,
    /// Those of the steps together.
    pub sleeps: std::time::Duration,
}

/// What is there before the program starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Given {
    pub name: String,
    /// For a folder: the number of its files, which are named `entry-0` and so on.
    pub files: Option<u32>,
    /// Of the file, or of each file in the folder.
    pub size: u64,
    pub mode: u32,
    pub owner: u32,
    /// Set where it is neither a file nor a folder, but another name for one.
    pub link: Option<GivenLink>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GivenLink {
    pub target: String,
    pub is_symbolic: bool,
}

/// Who makes a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub user: u32,
    /// A child opens the file for itself, and ends after this one call.
    pub is_child: bool,
    pub is_second_client: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProgramStep {
    pub caller: Caller,
    pub verb: Verb,
    pub operands: Vec<Operand>,
    pub expected: Expectation,
    /// For messages.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Operand {
    /// The caller's descriptor of this path.
    Descriptor(String),
    Text(String),
    Number(i64),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expectation {
    #[default]
    Success,
    Anything,
    /// As a line of the job's output has it: an errno's name, a number with a checksum after a colon, or a file's attributes.
    Exactly(String),
}

/// Whether a step's result is an error.
pub fn is_errno(result: &str) -> bool {
    result.starts_with('E')
}

/// A name from C's headers, with its value.
pub type Constant = (&'static str, i64);

/// What one word after a verb is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Slot {
    /// A path that stands for its descriptor. It is opened for reading and writing, or else for reading, unless `open` has come first.
    File,
    Path,
    Folder,
    /// A path that is usually free.
    NewPath,
    Offset,
    Length,
    Mode,
    User,
    Seconds,
    Attribute,
    /// One of the first constants, if there are any, and some of the second, with `|` between them.
    Flags(&'static [Constant], &'static [Constant]),
}

/// Differences in two verbs of one family often have one cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum VerbFamily {
    Opening,
    Reading,
    Writing,
    Mapping,
    Syncing,
    Sizing,
    Copying,
    Looking,
    Listing,
    Changing,
    Naming,
    Locking,
    Xattr,
    Waiting,
}

pub struct VerbForm {
    pub name: &'static str,
    pub family: VerbFamily,
    pub slots: &'static [Slot],
    /// Set where the verb is just the system call, and the C function, of its name.
    pub system_call: Option<i64>,
}

macro_rules! constants {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name as i64)),*] };
}

const OPEN_FLAGS: Slot = Slot::Flags(
    constants!(O_RDWR O_RDONLY O_WRONLY),
    constants!(O_CREAT O_EXCL O_TRUNC O_APPEND O_DIRECT O_SYNC O_DSYNC O_NOATIME O_NOFOLLOW),
);
const STAT_MASK: Slot = Slot::Flags(
    constants!(STATX_BASIC_STATS STATX_TYPE STATX_SIZE STATX_MODE),
    constants!(STATX_ATIME STATX_MTIME STATX_CTIME STATX_BTIME STATX_BLOCKS STATX_MNT_ID),
);
const STAT_FLAGS: Slot =
    Slot::Flags(&[], constants!(AT_SYMLINK_NOFOLLOW AT_STATX_FORCE_SYNC AT_STATX_DONT_SYNC));
const ALLOCATION: Slot =
    Slot::Flags(&[], constants!(FALLOC_FL_KEEP_SIZE FALLOC_FL_PUNCH_HOLE FALLOC_FL_ZERO_RANGE));
const ADVICE: Slot = Slot::Flags(
    constants!(POSIX_FADV_DONTNEED POSIX_FADV_WILLNEED POSIX_FADV_RANDOM POSIX_FADV_SEQUENTIAL),
    &[],
);
const RANGE_SYNC: Slot = Slot::Flags(
    constants!(SYNC_FILE_RANGE_WRITE),
    constants!(SYNC_FILE_RANGE_WAIT_BEFORE SYNC_FILE_RANGE_WAIT_AFTER),
);
const LOCK_COMMAND: Slot = Slot::Flags(constants!(F_SETLK F_OFD_SETLK F_GETLK), &[]);
const LOCK_TYPE: Slot = Slot::Flags(constants!(F_WRLCK F_RDLCK F_UNLCK), &[]);
const WHOLE_LOCK: Slot = Slot::Flags(constants!(LOCK_EX LOCK_SH LOCK_UN), &[]);
const WHENCE: Slot = Slot::Flags(constants!(SEEK_END SEEK_DATA SEEK_HOLE), &[]);
const ACCESS: Slot = Slot::Flags(constants!(R_OK W_OK X_OK F_OK), &[]);
const MAP_SYNC: Slot = Slot::Flags(&[], constants!(MS_SYNC));
const NODE: Slot = Slot::Flags(constants!(S_IFSOCK S_IFREG), constants!(S_IRUSR S_IWUSR));

/// What `list` does with each entry, in the order of their values.
pub const LIST_ACTIONS: [Constant; 6] =
    [("NOTHING", 0), ("STAT", 1), ("UNLINK", 2), ("READ", 3), ("CHMOD", 4), ("GETXATTR", 5)];
const LIST_ACTION: Slot = Slot::Flags(&LIST_ACTIONS, &[]);
const LIST_ORDER: Slot = Slot::Flags(&[], &[("AFTER_LISTING", 1)]);
/// Each value is the distance from one piece to the next, which wraps around at the end.
const PIECE_ORDER: Slot =
    Slot::Flags(&[("FORWARD", 1), ("BACKWARD", PIECES - 1), ("EVERY_OTHER", 2), ("SCATTERED", 37)], &[]);
const ACL_KIND: Slot = Slot::Flags(&[], &[("DEFAULT", 1)]);
const TIME: Slot = Slot::Flags(&[], &[("LONG_AGO", 1)]);

macro_rules! verbs {
    ($($variant:ident $name:literal $family:ident [$($slot:expr),*] $($call:ident)?;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Verb {
            $($variant,)*
        }

        impl Verb {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn form(self) -> VerbForm {
                use Slot::*;
                match self {
                    $(Self::$variant => VerbForm {
                        name: $name,
                        family: VerbFamily::$family,
                        slots: &[$($slot),*],
                        system_call: None$(.or(Some(libc::$call)))?,
                    },)*
                }
            }
        }
    };
}

impl Verb {
    pub fn takes_descriptor(self) -> bool {
        self.form().slots.first() == Some(&Slot::File)
    }
}

verbs! {
    Open "open" Opening [Path, OPEN_FLAGS];
    Close "close" Opening [Path];
    Read "read" Reading [File, Offset, Length];
    AioRead "aio-read" Reading [File, Offset, Length];
    ReadPieces "read-pieces" Reading [File, Length, PIECE_ORDER];
    Sendfile "sendfile" Reading [File, Offset, Length];
    Readahead "readahead" Reading [File, Offset, Length] SYS_readahead;
    Fadvise "fadvise" Reading [File, ADVICE];
    Write "write" Writing [File, Offset, Length];
    AioWrite "aio-write" Writing [File, Offset, Length];
    WritePieces "write-pieces" Writing [File, Length, PIECE_ORDER];
    MapRead "map-read" Mapping [File, Offset, Length];
    MapWrite "map-write" Mapping [File, Offset, Length, MAP_SYNC];
    Fsync "fsync" Syncing [File] SYS_fsync;
    Fdatasync "fdatasync" Syncing [File] SYS_fdatasync;
    Syncfs "syncfs" Syncing [File] SYS_syncfs;
    SyncFileRange "sync_file_range" Syncing [File, Offset, Length, RANGE_SYNC] SYS_sync_file_range;
    Truncate "truncate" Sizing [Path, Offset] SYS_truncate;
    Ftruncate "ftruncate" Sizing [File, Offset] SYS_ftruncate;
    Fallocate "fallocate" Sizing [File, ALLOCATION, Offset, Length] SYS_fallocate;
    Lseek "lseek" Sizing [File, Offset, WHENCE] SYS_lseek;
    Copy "copy" Copying [File, File, Offset, Length];
    Clone "clone" Copying [File, File];
    Stat "stat" Looking [Path, STAT_MASK, STAT_FLAGS];
    Fstat "fstat" Looking [File];
    Statfs "statfs" Looking [Path];
    Access "access" Looking [Path, ACCESS] SYS_access;
    Readlink "readlink" Looking [Path];
    List "list" Listing [Folder, LIST_ACTION, LIST_ORDER];
    Chmod "chmod" Changing [Path, Mode] SYS_chmod;
    Fchmod "fchmod" Changing [File, Mode] SYS_fchmod;
    Chown "chown" Changing [Path, User, User] SYS_chown;
    Setacl "setacl" Changing [Path, User, Mode, ACL_KIND];
    Touch "touch" Changing [Path, TIME];
    Mkdir "mkdir" Naming [NewPath, Mode] SYS_mkdir;
    Mknod "mknod" Naming [NewPath, NODE];
    Rmdir "rmdir" Naming [Folder] SYS_rmdir;
    Unlink "unlink" Naming [Path] SYS_unlink;
    Rename "rename" Naming [Path, NewPath] SYS_rename;
    Link "link" Naming [Path, NewPath] SYS_link;
    Symlink "symlink" Naming [Path, NewPath] SYS_symlink;
    Lock "lock" Locking [File, LOCK_COMMAND, LOCK_TYPE, Offset, Length];
    Flock "flock" Locking [File, WHOLE_LOCK];
    Setxattr "setxattr" Xattr [Path, Attribute, Length];
    Getxattr "getxattr" Xattr [Path, Attribute];
    Listxattr "listxattr" Xattr [Path];
    Removexattr "removexattr" Xattr [Path, Attribute] SYS_removexattr;
    Sleep "sleep" Waiting [Seconds];
    DropCaches "drop-caches" Waiting [];
}
