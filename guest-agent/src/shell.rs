//! Runs busybox's shell for a person, and carries its input and output over the control channel.

use anyhow::{Context, Result};
use kmatrix_protocol::{Reply, Shell};
use nix::poll::{PollFd, PollFlags, poll};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::mpsc;

/// Starts the shell. What is sent to the result goes to its standard input, and an empty chunk ends that.
pub fn start(
    shell: &Shell,
    answer: impl Fn(Reply) + Clone + Send + 'static,
) -> Result<mpsc::Sender<Vec<u8>>> {
    let mut command = crate::tools::command("/busybox/sh");
    command.args(shell.script.iter().flat_map(|script| ["-c", script])).current_dir(&shell.folder);
    command.envs([("TERM", "xterm"), ("PS1", "\\h:\\w# ")]);
    let (mut input, outputs) = match shell.terminal {
        Some(size) => attach_terminal(&mut command, size)?,
        None => attach_pipes(&mut command)?,
    };
    let child = command.spawn().context("cannot start the shell")?;
    drop(command);

    let (keys, typed) = mpsc::channel::<Vec<u8>>();
    let acknowledge = answer.clone();
    std::thread::spawn(move || {
        for chunk in typed.iter().take_while(|chunk| !chunk.is_empty()) {
            let _ = input.write_all(&chunk);
            acknowledge(Reply::Done);
        }
    });
    std::thread::spawn(move || {
        answer(
            relay(child, outputs, &answer)
                .map_or_else(|error| Reply::Failed(error.to_string()), Reply::Exited),
        )
    });
    Ok(keys)
}

/// The shell's input, and its outputs with whether each is standard error.
type Ends = (File, Vec<(File, bool)>);

fn attach_pipes(command: &mut Command) -> Result<Ends> {
    let [(stdin, input), (output, stdout), (errors, stderr)] =
        [std::io::pipe()?, std::io::pipe()?, std::io::pipe()?];
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let file = |end: OwnedFd| File::from(end);
    Ok((file(input.into()), vec![(file(output.into()), false), (file(errors.into()), true)]))
}

fn attach_terminal(command: &mut Command, (rows, columns): (u16, u16)) -> Result<Ends> {
    crate::init::mount_new("devpts", "/dev/pts", "")?;
    let size = nix::pty::Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let pty = nix::pty::openpty(&size, None).context("cannot make a terminal")?;
    command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave);
    // SAFETY: setsid and ioctl are plain system calls, which is what may run between fork and exec.
    unsafe {
        command.pre_exec(|| {
            nix::unistd::setsid()?;
            Ok(nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY, 0)).map(drop)?)
        });
    }
    let master = File::from(pty.master);
    Ok((master.try_clone()?, vec![(master, false)]))
}

/// Passes output on until the shell has ended and nothing more is waiting: a background job may keep the pipes open.
fn relay(mut child: Child, mut outputs: Vec<(File, bool)>, answer: &impl Fn(Reply)) -> std::io::Result<u8> {
    let mut buffer = vec![0; 32 << 10];
    loop {
        let status = child.try_wait()?;
        let mut watched: Vec<PollFd> =
            outputs.iter().map(|(file, _)| PollFd::new(file.as_fd(), PollFlags::POLLIN)).collect();
        poll(&mut watched, 20u8)?;
        match (watched.iter().position(|file| file.any() == Some(true)), status) {
            (Some(ready), _) => match outputs[ready].0.read(&mut buffer) {
                Ok(length @ 1..) => {
                    answer(Reply::Output { is_error: outputs[ready].1, bytes: buffer[..length].to_vec() })
                }
                _ => drop(outputs.remove(ready)),
            },
            (None, Some(status)) => {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX));
            }
            (None, None) => {}
        }
    }
}
