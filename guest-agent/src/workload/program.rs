//! Runs a program of file-system calls, and gives each call's result on a line.

use super::calls::{Buffers, Descriptors};
use super::pattern::Pattern;
use super::{Prepare, Ready, timed};
use crate::network::Network;
use crate::{counters, failure};
use anyhow::{Context, Result, anyhow};
use kmatrix_protocol::{
    Cause, Expectation, GIVEN_TIME, Given, GivenLink, JobReport, ProgramJob, ProgramStep, is_errno,
};
use nix::fcntl::AT_FDCWD;
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{fchdir, syncfs};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

/// A client that is told to try again for ever makes calls all the while, so the runner would see no hang.
const PATIENCE: Duration = Duration::from_secs(300);

impl Prepare for ProgramJob {
    fn prepare(self, _: &mut Pattern, _: &Network) -> Result<Ready> {
        let buffers = Buffers::get()?;
        if let Some(given) = &self.given {
            make(self.folders[0].as_ref(), given, buffers).context("cannot make the program's files")?;
        }
        // The way to the folder is no part of the program, and what it costs depends on the programs before.
        let folders = [File::open(&self.folders[0])?, File::open(&self.folders[1])?];
        Ok(Box::new(move |_| {
            let ((sender, receiver), patience) = (mpsc::channel(), self.sleeps + PATIENCE);
            let own_folder = || unshare(CloneFlags::CLONE_FS);
            std::thread::spawn(move || {
                sender
                    .send(own_folder().map_err(Into::into).and_then(|()| run(&self, folders, buffers)))
                    .ok();
            });
            // Its thread keeps the mount busy, so the guest cannot go on to another test.
            receiver
                .recv_timeout(patience)
                .map_err(|_| failure::because(Cause::Stuck, "the program did not end".into()))?
        }))
    }
}

fn make(folder: &Path, all: &[Given], buffers: &Buffers) -> io::Result<()> {
    fs::create_dir(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o777))?;
    for Given { name, files, size, mode, owner, link } in all {
        let (path, content) = (folder.join(name), buffers.data(0, *size));
        if let Some(GivenLink { target, is_symbolic }) = link {
            if *is_symbolic { symlink(target, path) } else { fs::hard_link(folder.join(target), path) }?;
            continue;
        }
        if let Some(files) = files {
            fs::create_dir(&path)?;
            for number in 0..*files {
                fs::write(path.join(format!("entry-{number}")), content)?;
                counters::step();
            }
        } else {
            fs::write(&path, content)?;
        }
        chown(&path, Some(*owner), Some(*owner))?;
        fs::set_permissions(&path, Permissions::from_mode(*mode))?;
        let then = TimeSpec::new(GIVEN_TIME.into(), 0);
        utimensat(AT_FDCWD, &path, &then, &then, UtimensatFlags::FollowSymlink)?;
    }
    Ok(())
}

/// A table of descriptors is what owns a POSIX lock, so a thread with its own is another process to NFS.
fn in_a_child<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    let thread = || unshare(CloneFlags::CLONE_FILES).map(|()| work());
    Ok(std::thread::scope(|scope| scope.spawn(thread).join())
        .map_err(|_| anyhow!("the program panicked"))??)
}

/// The C library's own functions would change every thread.
fn become_user(user: u32) {
    // SAFETY: these take only numbers. The saved id stays root's, so the thread can change back.
    unsafe {
        libc::syscall(libc::SYS_setresuid, 0, 0, 0);
        libc::syscall(libc::SYS_setresgid, user, user, 0);
        libc::syscall(libc::SYS_setresuid, user, user, 0);
    }
}

fn run(job: &ProgramJob, folders: [File; 2], buffers: &Buffers) -> Result<JobReport> {
    let (mut descriptors, mut results) = (Descriptors::default(), Vec::new());
    let (mut client, mut user) = (false, 0);
    fchdir(&folders[0])?;
    let timing = timed(|| {
        for (step @ ProgramStep { caller, .. }, number) in job.steps.iter().zip(1..) {
            if std::mem::replace(&mut client, caller.is_second_client) != client {
                // The user of the last step may have no right to enter it.
                user = 0;
                become_user(user);
                fchdir(&folders[usize::from(client)])?;
            }
            if std::mem::replace(&mut user, caller.user) != user {
                become_user(user);
            }
            results.push(match caller.is_child {
                true => in_a_child(|| {
                    let result = Descriptors::default().call(step, number, buffers);
                    descriptors.close_copies();
                    result
                })?,
                false => descriptors.call(step, number, buffers),
            });
            counters::step();
        }
        drop(descriptors);
        // What a kernel has only put off is a cost of the program too.
        if job.is_on_nfs {
            _ = syncfs(&folders[0]);
        }
        Ok(())
    })?;
    drop(folders);
    // A thread that has ended may still hold the mount for a moment.
    std::env::set_current_dir("/")?;
    judge(job, results, timing)
}

fn judge(job: &ProgramJob, results: Vec<io::Result<String>>, timing: JobReport) -> Result<JobReport> {
    let mut report = timing;
    for ((result, ProgramStep { expected, text, .. }), number) in results.into_iter().zip(&job.steps).zip(1..)
    {
        let line =
            result.as_ref().map_or_else(|it| failure::symbol(it.raw_os_error().unwrap_or(0)), String::clone);
        let step = || format!("step {number}, `{text}`");
        match (result, expected) {
            (_, Expectation::Anything) | (Ok(_), Expectation::Success) => {}
            (_, Expectation::Exactly(wanted)) if *wanted == line => {}
            (Err(error), _) => return Err(error).with_context(step),
            (Ok(_), Expectation::Exactly(wanted)) if is_errno(wanted) => {
                return Err(anyhow!("it succeeded, where {wanted} is expected")).with_context(step);
            }
            (Ok(_), Expectation::Exactly(wanted)) => {
                report.wrong_data.get_or_insert(format!("{}, gave {line} in place of {wanted}", step()));
            }
        }
        report.output += &(line + "\n");
    }
    Ok(report)
}
