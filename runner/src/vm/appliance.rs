//! A machine that booted kmatrix's image: reaching it, and having it start a trial's kernel.

use crate::context::Context;
use crate::provision::image::Key;
use crate::runtime::block_on;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::Appliance;
use kmatrix_core::text::quoted;
use kmatrix_core::units::{MIB, Span};
use kmatrix_protocol::appliance::{self, BootFile, Credentials, Inventory, TOKEN};
use kmatrix_protocol::{Reply, Request, receive, send};
use rustls::{ClientConnection, StreamOwned};
use std::io::{self, Read};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

const KNOCK: Duration = Duration::from_secs(2);
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
const CHUNK: u64 = 4 * MIB;

/// An appliance that has answered, in whatever kernel it runs.
pub struct Remote {
    address: String,
    credentials: Credentials,
    stream: StreamOwned<ClientConnection, TcpStream>,
    hello: Reply,
    pub inventory: Inventory,
}

/// One that has been told to change its kernel.
#[derive(Clone)]
pub struct Booting {
    address: String,
    credentials: Credentials,
    token: String,
}

/// The image's agent speaks other messages than this runner.
#[derive(Debug)]
struct OtherVersion;

impl std::fmt::Display for OtherVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("its image is of another version of kmatrix")
    }
}

impl std::error::Error for OtherVersion {}

fn is_caused_by<E: std::error::Error + 'static>(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<E>())
}

impl Remote {
    fn knock(address: &str, credentials: &Credentials) -> io::Result<Self> {
        let mut attempts =
            address.to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, KNOCK));
        let first = attempts.next().unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()));
        let wire = first.or_else(|error| attempts.flatten().next().ok_or(error))?;
        wire.set_nodelay(true).and(wire.set_read_timeout(PATIENCE)).and(wire.set_write_timeout(PATIENCE))?;
        let mut stream = StreamOwned::new(credentials.connect().map_err(io::Error::other)?, wire);
        let hello = receive(&mut stream)?;
        if !matches!(hello, Reply::Hello { version, .. } if version == kmatrix_protocol::version()) {
            return Err(io::Error::other(OtherVersion));
        }
        let Reply::Inventory(inventory) =
            send(&mut stream, &Request::Inventory).and_then(|()| receive(&mut stream))?
        else {
            return Err(io::Error::other("it gave no inventory"));
        };
        Ok(Self { address: address.to_owned(), credentials: credentials.clone(), stream, hello, inventory })
    }

    /// It may be in the middle of a reboot, so this goes on trying for `limit`.
    pub fn reach(context: &Context, appliance: &Appliance, limit: Span) -> Result<Self> {
        let (address, key_file) = (&appliance.address, Key::place(appliance.key.as_deref())?);
        let (credentials, start, mut is_told) = (Key::read(&key_file)?.runner, Instant::now(), false);
        loop {
            let error = match Self::knock(address, &credentials) {
                Ok(remote) => return Ok(remote),
                Err(error) => error,
            };
            if is_caused_by::<OtherVersion>(&error) {
                let key_file = quoted(&key_file.to_string_lossy());
                return Err(Error::Input(format!(
                    "cannot use the appliance {address}: {error}. Run `kmatrix image build --key {key_file}` with the \
                     other flags as before, copy the new image to its disk, and boot it. The key and the matrix stay as they are"
                )));
            }
            if is_caused_by::<rustls::Error>(&error) {
                let key_file = key_file.display();
                return Err(Error::Input(format!(
                    "the appliance {address} does not go with the key {key_file} ({error}); name the key that its image was made with in `key`"
                )));
            }
            if start.elapsed() > limit.0 {
                return Err(Error::Host(format!(
                    "the appliance {address} has not answered for {limit} ({error}); its screen shows its address"
                )));
            }
            if start.elapsed() > 2 * KNOCK && !std::mem::replace(&mut is_told, true) {
                context.note(format!("waiting for the appliance {address} ({error})"));
            }
            block_on(context.sleep(Duration::from_millis(300)))?;
        }
    }

    /// The inner error is the appliance's own.
    fn order(&mut self, context: &Context, request: &Request) -> Result<Result<(), String>> {
        context.check()?;
        let reply = send(&mut self.stream, request).and_then(|()| receive(&mut self.stream));
        Ok(match reply.or_host(format_args!("lost the appliance {}", self.address))? {
            Reply::Failed(why) | Reply::FailedBecause(_, why) => Err(why),
            _ => Ok(()),
        })
    }

    fn upload(&mut self, context: &Context, part: BootFile, path: &Path) -> Result<()> {
        let doing = format!("cannot send {} to the appliance {}", path.display(), self.address);
        let file = std::fs::File::open(path).or_host(&doing)?;
        loop {
            let mut chunk = Vec::new();
            if (&file).take(CHUNK).read_to_end(&mut chunk).or_host(&doing)? == 0 {
                return Ok(());
            }
            self.order(context, &Request::Upload(part, chunk))?.or_host(&doing)?;
        }
    }

    /// `None` if the last trial's kernel could not kexec. It then reboots into the image's own, which can.
    pub fn kexec(
        mut self,
        context: &Context,
        kernel: &Path,
        initramfs: &Path,
        cmdline: &str,
    ) -> Result<Option<Booting>> {
        self.upload(context, BootFile::Kernel, kernel)?;
        self.upload(context, BootFile::Initramfs, initramfs)?;
        let token = format!("{:016x}", fastrand::u64(..));
        match self.order(context, &Request::Kexec { cmdline: format!("{TOKEN}{token} {cmdline}") })? {
            Ok(()) => Ok(Some(Booting { address: self.address, credentials: self.credentials, token })),
            Err(why) if self.inventory.token.is_none() => {
                Err(Error::Host(format!("the appliance {}: {why}", self.address)))
            }
            Err(_) => send(&mut self.stream, &Request::Reboot).map(|()| None).or_host("lost the appliance"),
        }
    }
}

impl Booting {
    /// Connects `agent` to the new kernel's agent once that is up. It goes on trying until it is dropped,
    /// which the boot's deadline sees to.
    pub async fn attach(self, mut agent: UnixStream) {
        let Remote { stream, hello, inventory, .. } = loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let Self { address, credentials, .. } = self.clone();
            if let Ok(Ok(remote)) =
                tokio::task::spawn_blocking(move || Remote::knock(&address, &credentials)).await
            {
                break remote;
            }
        };
        // If either fails, `agent` is closed, and that is reported as a lost channel.
        let _ = if inventory.token.as_ref() == Some(&self.token) {
            send(&mut agent, &hello).and_then(|()| appliance::bridge(stream.conn.into(), stream.sock, agent))
        } else {
            let why = "the kernel did not come up, and the appliance is back in another";
            send(&mut agent, &Reply::Failed(why.into()))
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn image_of_another_version_is_turned_away_with_the_command_that_writes_it_again() {
        let folder = tempfile::tempdir().unwrap();
        let (key_file, listener) =
            (folder.path().join("key"), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let tls = Key::read_or_make(&key_file).unwrap().appliance.accept().unwrap();
        let command = format!("`kmatrix image build --key {}`", key_file.display());
        let appliance =
            Appliance { address: listener.local_addr().unwrap().to_string(), key: Some(key_file) };
        let _image = std::thread::spawn(move || {
            let mut stream = StreamOwned::new(tls, listener.accept().unwrap().0);
            let hello = Reply::Hello { version: !kmatrix_protocol::version(), release: "6.1".into() };
            send(&mut stream, &hello).map(|()| stream)
        });
        let refusal = Remote::reach(&Context::silent(), &appliance, Span::seconds(30)).err().unwrap();
        assert!(matches!(&refusal, Error::Input(why) if why.contains(&command)), "{refusal}");
    }
}
