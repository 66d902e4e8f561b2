//! Files and folders that appear whole or not at all, even on a full disk. Each is made beside its place, and renamed.

use kmatrix_core::error::{Blame, Result};
use kmatrix_core::text::folder_of;
use nix::errno::Errno;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Starts the name of whatever is still being made.
const STAGED: &str = ".kmatrix-partial-";
/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Whether this is the name of something that a killed runner left half made.
pub fn is_leftover(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(STAGED.as_bytes())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Gives the file at `path` this content, or leaves it as it was. An existing file keeps its mode, its owner and its
/// links. A pipe or a device, such as `/dev/stdout`, is simply written to.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let content = content.as_ref();
    let written = match plain_file_at(path) {
        Some(file) => replace(&file, content),
        None => File::options().append(true).open(path).and_then(|mut stream| stream.write_all(content)),
    };
    written.or_host(cannot_write(path))
}

/// As [`write`], into a folder that may have to be made first.
pub fn write_with_folder(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(folder_of(path)).or_host(cannot_write(path))?;
    write(path, content)
}

/// Puts a new file at `path` that only its owner can read, once `fill` has written all of it.
pub fn write_private(path: &Path, fill: impl FnOnce(&mut NamedTempFile) -> Result<()>) -> Result<()> {
    let place = plain_file_at(path).ok_or("it is not a plain file; write to one, and copy that");
    let place = place.or_input(cannot_write(path))?;
    let mut staged = stage_beside(&place, 0o600).or_input(cannot_write(path))?;
    fill(&mut staged)?;
    rename_to(&place, staged).or_host(cannot_write(path))
}

/// Makes the folder `path`, which must be missing or empty, from the new folder that `fill` is given. A folder that is
/// there stays, since it may be a mount or a shell's current folder. It then gets the file `last` after all others.
pub fn make_folder(path: &Path, last: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let is_there = path.is_dir();
    let beside = if is_there { path } else { folder_of(path) };
    let staging = fs::create_dir_all(beside)
        .and_then(|()| tempfile::Builder::new().prefix(STAGED).tempdir_in(beside))
        .or_host(cannot_write(path))?;
    let staged = staging.path().join("new");
    fs::create_dir(&staged).or_host(cannot_write(path))?;
    fill(&staged).map_err(|error| error.during(cannot_write(path)))?;
    let moved = if is_there { move_contents(&staged, path, last) } else { fs::rename(&staged, path) };
    moved.or_host(cannot_write(path))
}

fn move_contents(from: &Path, to: &Path, last: &str) -> io::Result<()> {
    let mut entries = fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| entry.file_name() == last);
    entries.iter().try_for_each(|entry| fs::rename(entry.path(), to.join(entry.file_name())))
}

/// Where the links at `path` end, if a plain file is there or nothing is.
fn plain_file_at(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            return path.metadata().map_or(true, |found| found.is_file()).then_some(path);
        };
        // A link in /proc stands for an open descriptor, whose holder would not see a new file of the same name.
        let folder = folder_of(&path).canonicalize().ok().filter(|folder| !folder.starts_with("/proc"))?;
        path = folder.join(target);
    }
    None
}

fn stage_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(STAGED)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))
}

fn rename_to(path: &Path, staged: NamedTempFile) -> io::Result<()> {
    staged.as_file().sync_all()?;
    staged.persist(path)?;
    // Not every file system can sync a folder, and the file is whole either way.
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
    Ok(())
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let old = match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    let like = old.as_ref().map(File::metadata).transpose()?;
    let by_rename = || {
        let staged = stage_beside(path, if like.is_some() { 0o600 } else { 0o666 })?;
        if let Some(like) = &like {
            fchown(&staged, Some(like.uid()), Some(like.gid()))?;
            staged.as_file().set_permissions(like.permissions())?;
        }
        staged.as_file().write_all(content)?;
        rename_to(path, staged)
    };
    let Some((old, like)) = old.zip(like.as_ref()) else { return by_rename() };
    // A rename would part the file from its other names.
    if like.nlink() > 1 {
        return overwrite(old, content);
    }
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    match by_rename() {
        // The file or its folder is another user's, or the file is a mount of its own.
        Err(error)
            if [PermissionDenied, InvalidInput, ResourceBusy, ReadOnlyFilesystem].contains(&error.kind()) =>
        {
            overwrite(old, content)
        }
        other => other,
    }
}

/// For a file that no rename can replace. It is changed only once the disk has room for all of the content.
fn overwrite(mut file: File, content: &[u8]) -> io::Result<()> {
    let (old_length, length) = (file.metadata()?.len(), content.len() as u64);
    if let Err(error @ (Errno::ENOSPC | Errno::EDQUOT | Errno::EFBIG)) =
        nix::fcntl::posix_fallocate(&file, 0, length.cast_signed())
    {
        return file.set_len(old_length).and(Err(error.into()));
    }
    file.write_all(content).and_then(|()| file.set_len(length))
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_core::error::Error;
    use std::os::fd::AsRawFd;

    fn names_in(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names = Vec::from_iter(entries.map(|name| name.into_string().unwrap()));
        names.sort();
        names
    }

    #[test]
    fn file_keeps_its_mode_and_its_links() {
        let folder = tempfile::tempdir().unwrap();
        let [page, soft, hard] = ["page", "soft", "hard"].map(|name| folder.path().join(name));
        std::os::unix::fs::symlink("page", &soft).unwrap();
        write(&soft, "first").unwrap();
        fs::set_permissions(&page, Permissions::from_mode(0o640)).unwrap();
        write(&soft, "second").unwrap();
        assert_eq!(
            (fs::read(&page).unwrap(), page.metadata().unwrap().mode() & 0o777),
            (b"second".into(), 0o640)
        );
        assert!(soft.is_symlink());

        fs::hard_link(&page, &hard).unwrap();
        write(&page, "third").unwrap();
        assert_eq!(fs::read(&hard).unwrap(), b"third");
        assert_eq!(names_in(folder.path()), ["hard", "page", "soft"]);
    }

    #[test]
    fn descriptor_is_added_to_whether_it_is_a_pipe_or_a_file() {
        let named = |descriptor: i32| PathBuf::from(format!("/dev/fd/{descriptor}"));
        let (reader, writer) = io::pipe().unwrap();
        write(&named(writer.as_raw_fd()), "page").unwrap();
        drop(writer);
        assert_eq!(io::read_to_string(reader).unwrap(), "page");

        let mut log = NamedTempFile::new().unwrap();
        log.write_all(b"earlier ").unwrap();
        write(&named(log.as_raw_fd()), "page").unwrap();
        assert_eq!(fs::read(&log).unwrap(), b"earlier page");
    }

    #[test]
    fn folder_that_cannot_be_filled_leaves_nothing_and_an_empty_one_is_kept() {
        let top = tempfile::tempdir().unwrap();
        let [new, empty] = ["new", "empty"].map(|name| top.path().join(name));
        fs::create_dir(&empty).unwrap();
        let inode = empty.metadata().unwrap().ino();
        let fill = |folder: &Path| ["a", "b"].iter().try_for_each(|name| write(&folder.join(name), ""));
        for out in [&new, &empty] {
            assert!(make_folder(out, "a", |folder| fill(folder).and(Err(Error::Interrupted))).is_err());
        }
        assert_eq!((names_in(top.path()), names_in(&empty)), (vec!["empty".to_owned()], vec![]));
        for out in [&new, &empty] {
            make_folder(out, "a", fill).unwrap();
            assert_eq!(names_in(out), ["a", "b"]);
        }
        assert_eq!(empty.metadata().unwrap().ino(), inode);
    }
}
