//! What each verb of a program does. `images/program.c` has the same in C, and a test holds the two to the same results.

use crate::init;
use kmatrix_protocol::{
    GIVEN_TIME, LIST_ACTIONS, LONGEST, LONGEST_PROGRAM, Operand, PIECES, ProgramStep, Verb,
};
use memmap2::{MmapOptions, MmapRaw};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::time::Duration;

const PAGE: i64 = 4096;
/// Each step writes from a page of its own in the pattern.
const PATTERN: i64 = LONGEST.cast_signed() + PAGE * (LONGEST_PROGRAM as i64 + 1);
const LONGEST_XATTR: i64 = 64 << 10;

/// Makes a system call. Its result is an error if it is negative.
macro_rules! call {
    ($number:expr $(, $argument:expr)*) => {
        // SAFETY: each pointer is to a C string, a struct of the call's own type, or so many bytes of the buffers.
        match unsafe { libc::syscall($number $(, $argument)*) } {
            ..0 => Err(io::Error::last_os_error()),
            value => Ok(value),
        }
    };
}

/// A file in memory, with the pattern that is written and then room for what is read. The kernel copies between this
/// file and a mapping, so that a fault is EFAULT, and not a SIGBUS that would end the guest.
pub struct Buffers {
    file: File,
    map: MmapRaw,
    /// The context for asynchronous I/O. Ending one waits for RCU, so all programs share it.
    aio: u64,
}

fn size(bytes: i64) -> usize {
    bytes.try_into().unwrap_or(0)
}

impl Buffers {
    pub fn get() -> io::Result<&'static Self> {
        static MADE: OnceLock<Buffers> = OnceLock::new();
        if let Some(made) = MADE.get() {
            return Ok(made);
        }
        let file = File::from(memfd_create("buffers", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(PATTERN.unsigned_abs() + LONGEST)?;
        let map = MmapOptions::new().populate().map_raw(&file)?;
        // SAFETY: the mapping is longer than this, starts a page, and is nobody else's yet.
        let words =
            unsafe { std::slice::from_raw_parts_mut(map.as_mut_ptr().cast::<u64>(), size(PATTERN / 8)) };
        words
            .iter_mut()
            .zip(1_u64..)
            .for_each(|(word, place)| *word = place.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        // A kernel without it fails each such step.
        let mut aio = 0;
        let _: io::Result<i64> = call!(libc::SYS_io_setup, 1, &raw mut aio);
        Ok(MADE.get_or_init(|| Self { file, map, aio }))
    }

    /// Submits one read or write of the buffers, and waits for it.
    fn asynchronously(
        &self,
        is_write: bool,
        place: i64,
        [file, offset, length]: [i64; 3],
    ) -> io::Result<i64> {
        let address = self.at(place).expose_provenance().cast_signed() as i64;
        // These are a `struct iocb` and a `struct io_event`.
        let (request, mut event) =
            ([0, 0, i64::from(is_write) | file << 32, address, length, offset, 0, 0], [0; 4]);
        call!(libc::SYS_io_submit, self.aio, 1_i64, [request.as_ptr()].as_ptr())?;
        call!(libc::SYS_io_getevents, self.aio, 1_i64, 1_i64, event.as_mut_ptr(), 0_i64)?;
        match event[2] {
            error @ ..0_i64 => Err(io::Error::from_raw_os_error((-error).try_into().unwrap_or(0))),
            bytes => Ok(bytes),
        }
    }

    fn at(&self, place: i64) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(size(place))
    }

    pub fn data(&self, place: i64, length: u64) -> &[u8] {
        // SAFETY: no length is over `LONGEST`, and only one program runs at a time.
        unsafe { std::slice::from_raw_parts(self.at(place), size(length.min(LONGEST).cast_signed())) }
    }

    /// The result of a call that has read so many bytes.
    fn summed(&self, length: i64) -> String {
        let (words, rest) = self.data(PATTERN, length.unsigned_abs()).as_chunks();
        let all =
            words.iter().map(|word| u64::from_le_bytes(*word)).chain(rest.iter().map(|byte| (*byte).into()));
        let sum = all.fold(0_u64, |sum, word| sum.wrapping_mul(31).wrapping_add(word));
        format!("{length}:{:x}", (sum ^ sum >> 32) & 0xffff_ffff)
    }
}

/// The open files of one process, by their client and path.
#[derive(Default)]
pub struct Descriptors(HashMap<(bool, String), OwnedFd>);

impl Descriptors {
    fn open(&mut self, key: (bool, String), flags: i64) -> io::Result<i64> {
        let path = CString::new(key.1.as_str())?;
        let number = call!(libc::SYS_open, path.as_ptr(), flags, 0o644)?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        self.0.insert(key, unsafe { OwnedFd::from_raw_fd(number.try_into().unwrap_or(0)) });
        Ok(number)
    }

    /// For a child with its own copy of the table. Its end would close them only after its parent has gone on.
    pub fn close_copies(&self) {
        self.0.values().for_each(|open| _ = call!(libc::SYS_close, open.as_raw_fd()));
    }

    fn find_or_open(&mut self, key: (bool, String)) -> i64 {
        match self.0.get(&key) {
            Some(open) => open.as_raw_fd().into(),
            None => {
                let opened = self.open(key.clone(), libc::O_RDWR.into());
                opened.or_else(|_| self.open(key, libc::O_RDONLY.into())).unwrap_or(-1)
            }
        }
    }

    /// `number` is the step's, from 1.
    pub fn call(&mut self, step: &ProgramStep, number: i64, buffers: &Buffers) -> io::Result<String> {
        let (mut values, mut texts) = ([0; 5], Vec::new());
        let key = |path: &str| (step.caller.is_second_client, path.to_owned());
        for (value, operand) in values.iter_mut().zip(&step.operands) {
            *value = match operand {
                Operand::Descriptor(path) => self.find_or_open(key(path)),
                Operand::Number(number) => *number,
                Operand::Text(text) => {
                    texts.push(CString::new(text.as_str())?);
                    texts[texts.len() - 1].as_ptr().expose_provenance().cast_signed() as i64
                }
            };
        }
        let text = |place: usize| texts[place].to_str().unwrap_or_default();
        let ([first, second, third, fourth, fifth], from) = (values, number * PAGE);
        let (own, into) = (buffers.file.as_raw_fd(), buffers.at(PATTERN));
        // Where two file systems may rightly give different numbers, the result is just 0.
        let done = |result: io::Result<i64>| result.map(|_| "0".to_owned());
        match step.verb {
            Verb::Open => done(self.open(key(text(0)), second)),
            Verb::Close => done(Ok(self.0.remove(&key(text(0))).map_or(0, |_| 0))),
            Verb::Read => Ok(buffers.summed(call!(libc::SYS_pread64, first, into, third, second)?)),
            Verb::AioRead => {
                Ok(buffers.summed(buffers.asynchronously(false, PATTERN, [first, second, third])?))
            }
            Verb::AioWrite => Ok(buffers.asynchronously(true, from, [first, second, third])?.to_string()),
            Verb::ReadPieces => {
                let read = |done: i64, offset: i64, length: i64| {
                    call!(libc::SYS_pread64, first, buffers.at(PATTERN + done), length, offset)
                };
                Ok(buffers.summed(in_pieces(second, third, read)?))
            }
            Verb::WritePieces => {
                let write = |done: i64, offset: i64, length: i64| {
                    call!(libc::SYS_pwrite64, first, buffers.at(from + done), length, offset)
                };
                Ok(in_pieces(second, third, write)?.to_string())
            }
            Verb::Sendfile => {
                let mut offset = second;
                call!(libc::SYS_lseek, own, PATTERN, libc::SEEK_SET)?;
                Ok(buffers.summed(call!(libc::SYS_sendfile, own, first, &raw mut offset, third)?))
            }
            Verb::Fadvise => done(call!(libc::SYS_fadvise64, first, 0_i64, 0_i64, second)),
            Verb::Write => Ok(call!(libc::SYS_pwrite64, first, buffers.at(from), third, second)?.to_string()),
            Verb::MapRead => {
                let read = |map: i64| call!(libc::SYS_pwrite64, own, map, third, PATTERN);
                Ok(buffers.summed(mapped(first, [second, third], libc::PROT_READ, 0, read)?))
            }
            Verb::MapWrite => {
                let write = |map: i64| call!(libc::SYS_pread64, own, map, third, from);
                Ok(mapped(first, [second, third], libc::PROT_READ | libc::PROT_WRITE, fourth, write)?
                    .to_string())
            }
            Verb::Copy => {
                let (mut source, mut target, end) = (third, third, third + fourth);
                let mut copy = || {
                    let left = end - source;
                    call!(libc::SYS_copy_file_range, first, &raw mut source, second, &raw mut target, left, 0)
                };
                while copy()? > 0 {}
                Ok((source - third).to_string())
            }
            Verb::Clone => done(call!(libc::SYS_ioctl, second, libc::FICLONE, first)),
            Verb::Stat => stat(libc::AT_FDCWD.into(), first, second, third),
            Verb::Fstat => {
                let nothing = c"".as_ptr().expose_provenance().cast_signed() as i64;
                stat(first, nothing, libc::STATX_BASIC_STATS.into(), libc::AT_EMPTY_PATH.into())
            }
            Verb::Statfs => done(call!(libc::SYS_statfs, first, into)),
            Verb::Readlink => Ok(buffers.summed(call!(libc::SYS_readlink, first, into, PAGE)?)),
            Verb::List => Ok(list(text(0), LIST_ACTIONS[size(second)].0, third != 0, into)?.to_string()),
            Verb::Touch => {
                let long_ago: [i64; 4] = [1_000_000_000, 0, 1_000_000_000, 0];
                let times = if second == 0 { std::ptr::null() } else { long_ago.as_ptr() };
                done(call!(libc::SYS_utimensat, libc::AT_FDCWD, first, times, 0))
            }
            Verb::Setacl => done(set_acl(first, second, third, fourth != 0)),
            Verb::Mknod => done(call!(libc::SYS_mknod, first, second, 0)),
            Verb::Lock => {
                let l_type = third.try_into().unwrap_or(0);
                let mut lock = libc::flock { l_type, l_whence: 0, l_start: fourth, l_len: fifth, l_pid: 0 };
                call!(libc::SYS_fcntl, first, second, &raw mut lock)?;
                Ok(lock.l_type.to_string())
            }
            Verb::Flock => done(call!(libc::SYS_flock, first, second | i64::from(libc::LOCK_NB))),
            Verb::Setxattr => done(call!(libc::SYS_setxattr, first, second, buffers.at(from), third, 0)),
            Verb::Getxattr => {
                let length = call!(libc::SYS_getxattr, first, second, into, LONGEST_XATTR)?;
                Ok(buffers.summed(if text(1).starts_with("user.") { length } else { 0 }))
            }
            Verb::Listxattr => {
                let names = buffers
                    .data(PATTERN, call!(libc::SYS_listxattr, first, into, LONGEST_XATTR)?.unsigned_abs());
                Ok(names
                    .split(|byte| *byte == 0)
                    .filter(|name| name.starts_with(b"user."))
                    .count()
                    .to_string())
            }
            Verb::Sleep => {
                init::sleep(Duration::from_secs(first.unsigned_abs()));
                done(Ok(0))
            }
            Verb::DropCaches => done(fs::write("/proc/sys/vm/drop_caches", "3").map(|()| 0)),
            plain => done(call!(plain.form().system_call.unwrap_or(-1), first, second, third, fourth)),
        }
    }
}

/// Goes round the pieces until it is back at the first. `transfer` gets the bytes so far, and a piece's offset and length.
fn in_pieces(
    length: i64,
    distance: i64,
    transfer: impl Fn(i64, i64, i64) -> io::Result<i64>,
) -> io::Result<i64> {
    let (each, mut piece, mut done) = ((length + PIECES - 1) / PIECES, 0, 0);
    loop {
        done += transfer(done, piece * each, each)?;
        piece = (piece + distance) % PIECES;
        if piece == 0 {
            return Ok(done);
        }
    }
}

/// `touch` gets the address of the offset.
fn mapped(
    file: i64,
    [offset, length]: [i64; 2],
    rights: i32,
    sync: i64,
    touch: impl FnOnce(i64) -> io::Result<i64>,
) -> io::Result<i64> {
    let map = call!(libc::SYS_mmap, 0_i64, offset + length, rights, libc::MAP_SHARED, file, 0_i64)?;
    let touched = touch(map + offset);
    let synced = if sync == 0 { Ok(0) } else { call!(libc::SYS_msync, map, offset + length, sync) };
    call!(libc::SYS_munmap, map, offset + length)?;
    synced.and(touched)
}

/// The mode as a POSIX ACL, in which this user has the group's rights.
fn set_acl(path: i64, user: i64, mode: i64, is_default: bool) -> io::Result<i64> {
    const VERSION: u32 = 2;
    // The owner, the user, the group, the mask and all others, each with its place in the mode.
    let entries = [(1, 6, -1), (2, 3, user), (4, 3, -1), (0x10, 3, -1), (0x20, 0, -1)];
    let entries = entries.map(|(tag, shift, id): (i64, i64, i64)| tag | (mode >> shift & 7) << 16 | id << 32);
    let value = Vec::from_iter(
        VERSION.to_le_bytes().into_iter().chain(entries.into_iter().flat_map(i64::to_le_bytes)),
    );
    let name = if is_default { c"system.posix_acl_default" } else { c"system.posix_acl_access" };
    call!(libc::SYS_setxattr, path, name.as_ptr(), value.as_ptr(), value.len(), 0)
}

/// Those of a file's attributes that were asked for, must be up to date, and are the same on any file system.
fn stat(folder: i64, path: i64, mask: i64, flags: i64) -> io::Result<String> {
    // SAFETY: zeros are a valid `statx`.
    let mut found: libc::statx = unsafe { std::mem::zeroed() };
    call!(libc::SYS_statx, folder, path, flags, mask, &raw mut found)?;
    let has = |part: u32| mask & i64::from(part) != 0 && flags & i64::from(libc::AT_STATX_DONT_SYNC) == 0;
    let (is_file, mtime) =
        (u32::from(found.stx_mode) & libc::S_IFMT == libc::S_IFREG, found.stx_mtime.tv_sec);
    let age = if mtime > GIVEN_TIME.into() { "recent".into() } else { mtime.to_string() };
    let parts = [
        (is_file && has(libc::STATX_SIZE), format!("size={}", found.stx_size)),
        (has(libc::STATX_MODE), format!("mode={:o}", found.stx_mode)),
        (is_file && has(libc::STATX_NLINK), format!("links={}", found.stx_nlink)),
        (has(libc::STATX_UID), format!("uid={},gid={}", found.stx_uid, found.stx_gid)),
        (has(libc::STATX_MTIME), format!("mtime={age}")),
    ];
    let shown = Vec::from_iter(parts.into_iter().filter_map(|(is_shown, text)| is_shown.then_some(text)));
    Ok(if shown.is_empty() { "0".into() } else { shown.join(",") })
}

/// Gives the number of entries. The files that NFS keeps for those that are removed while open do not count.
fn list(folder: &str, action: &str, is_after_listing: bool, into: *mut u8) -> io::Result<usize> {
    let act = |path: &CString| {
        crate::counters::step();
        let path = path.as_ptr();
        match action {
            "STAT" => call!(libc::SYS_lstat, path, into),
            "UNLINK" => call!(libc::SYS_unlink, path),
            "READ" => call!(libc::SYS_open, path, libc::O_RDONLY)
                .and_then(|file| call!(libc::SYS_read, file, into, PAGE).and(call!(libc::SYS_close, file))),
            "CHMOD" => call!(libc::SYS_chmod, path, 0o600),
            "GETXATTR" => call!(libc::SYS_lgetxattr, path, c"system.posix_acl_access".as_ptr(), into, PAGE),
            _ => Ok(0),
        }
    };
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(CString::new(entry.path().into_os_string().into_vec())?);
            paths.last().filter(|_| !is_after_listing).map(act);
        }
    }
    paths.iter().filter(|_| is_after_listing).for_each(|path| _ = act(path));
    Ok(paths.len())
}
