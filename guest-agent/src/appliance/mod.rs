//! The agent on a machine of its own: it finds an address, waits for a runner, and changes kernel when told.

mod dhcp;
pub mod kexec;
mod management;

use anyhow::{Context, Result};
use kmatrix_protocol::appliance::{self, Config};
use nix::sys::socket::{setsockopt, sockopt};
use std::convert::Infallible;
use std::fs::File;
use std::io::Read;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::time::Duration;

const UNREACHED: Duration = Duration::from_secs(300);

/// `None` in a guest of the runner's own.
pub fn config() -> Result<Option<Config>> {
    let read =
        |mut file: File| kmatrix_protocol::receive(&mut file).context("the image's settings are damaged");
    File::open(appliance::CONFIG).ok().map(read).transpose()
}

/// Through the kernel's log, which reaches the screen and every serial console.
fn announce(text: &str) {
    let _ = crate::init::set("/dev/kmsg", &format!("<2>kmatrix: {text}"));
}

/// `session` serves one runner, and says whether that left in the middle of a trial.
pub fn serve(mut config: Config, session: fn(File, &Config) -> bool) -> Result<Infallible> {
    let _ = crate::init::set("/proc/sys/kernel/printk_devkmsg", "on");
    // A trial's kernel that cannot be reached, as when it lacks the card's driver, must not keep the machine.
    let (reached, call) = std::sync::mpsc::channel::<()>();
    if kexec::token()?.is_some() {
        std::thread::spawn(move || call.recv_timeout(UNREACHED).is_err().then(kexec::reboot));
    }
    let address = management::bring_up(&mut config)?;
    loop {
        // It is open only while the appliance is free, so that a caller is told at once to try again.
        let listener = crate::network::listen(config.port)?;
        announce(&format!("waiting for a runner on {}", std::net::SocketAddr::new(address, config.port)));
        let Ok((wire, peer)) = listener.accept() else { continue };
        match admit(&config, wire) {
            Ok(stream) => {
                drop((listener, reached.send(())));
                let stream = File::from(std::os::fd::OwnedFd::from(stream));
                // A trial that was cut off may have left anything behind, even a kernel that is half dead.
                if session(stream, &config) {
                    announce("the runner left in the middle of a trial; rebooting");
                    kexec::reboot()?;
                }
            }
            Err(error) => announce(&format!("refused {}: {error}", peer.ip().to_canonical())),
        }
    }
}

fn admit(config: &Config, mut wire: TcpStream) -> Result<UnixStream> {
    const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));
    wire.set_nodelay(true)?;
    wire.set_read_timeout(PATIENCE)?;
    wire.set_write_timeout(PATIENCE)?;
    // A runner whose host has lost its power is given up after about two minutes.
    setsockopt(&wire, sockopt::KeepAlive, &true)?;
    setsockopt(&wire, sockopt::TcpKeepIdle, &30)?;
    setsockopt(&wire, sockopt::TcpKeepInterval, &10)?;
    let mut tls = config.credentials.accept()?;
    while tls.is_handshaking() {
        tls.complete_io(&mut wire)?;
    }
    let (ours, theirs) = UnixStream::pair()?;
    appliance::bridge(tls.into(), wire, theirs)?;
    Ok(ours)
}

/// Hands over each line of the kernel's log, from the first, until `send` fails. The runner has no console to watch.
pub fn follow_log(send: impl Fn(String) -> bool + Send + 'static) {
    std::thread::spawn(move || {
        let (Ok(mut log), mut record) = (File::open("/dev/kmsg"), [0; 8192]) else { return };
        loop {
            // An error says that records were overwritten, and the next read goes on.
            let Ok(length) = log.read(&mut record) else { continue };
            let record = String::from_utf8_lossy(&record[..length]);
            let Some((fields, text)) = record.lines().next().and_then(|line| line.split_once(';')) else {
                continue;
            };
            let micros: u64 = fields.split(',').nth(2).and_then(|field| field.parse().ok()).unwrap_or(0);
            if !send(format!("[{:5}.{:06}] {text}\n", micros / 1_000_000, micros % 1_000_000)) {
                return;
            }
        }
    });
}
