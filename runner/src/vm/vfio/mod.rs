//! Real network ports, taken from the host for the length of a trial and then given back.

mod checks;

use crate::context::Context;
use kmatrix_core::error::{Blame, Error, Result};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const DRIVER: &str = "vfio-pci";
const BUS: &str = "/sys/bus/pci";
/// How long a driver may take to have its port back.
const RETURN_LIMIT: Duration = Duration::from_secs(120);

/// It waits for its pipe to close, which happens however the runner ends. The unbind then waits for QEMU to let go.
/// Its arguments are a port's folder, its earlier override, and the folder of its earlier driver.
const GIVE_BACK: &str = r#"trap '' HUP INT TERM; read -r _
port=${1##*/}; [ -e "$1/driver" ] && echo "$port" > "$1/driver/unbind"
echo "$2" > "$1/driver_override"; [ -z "$3" ] || echo "$port" > "$3/bind""#;

/// A PCI function, by its folder in sysfs.
#[derive(Debug, Clone, PartialEq)]
pub struct PciFunction(PathBuf);

impl PciFunction {
    pub fn at(address: &str) -> Self {
        Self(Path::new(BUS).join("devices").join(address))
    }

    fn address(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default().trim().to_owned()
    }

    fn link(&self, name: &str) -> Option<String> {
        Some(fs::read_link(self.0.join(name)).ok()?.file_name()?.to_string_lossy().into_owned())
    }

    /// What a driver's aliases are matched against.
    pub fn modalias(&self) -> String {
        self.read("modalias")
    }

    /// `None` on a host with one memory node.
    pub fn node(&self) -> Option<u32> {
        self.read("numa_node").parse().ok().filter(|_| Path::new("/sys/devices/system/node/node1").exists())
    }

    /// The lock is on the port's own folder, so it holds between users and leaves no file.
    fn lock(&self, context: &Context) -> Result<File> {
        let address = self.address();
        let folder = File::open(&self.0).or_host(format_args!("this host has no PCI device {address}"))?;
        context.lock(&folder, &format!("the port {address}"))?;
        Ok(folder)
    }

    /// The process that gives it back, which holds the lock until it has.
    fn bind(&self, lock: &File) -> Result<PortReturner> {
        let (address, doing) = (self.address(), format!("cannot bind {} to {DRIVER}", self.address()));
        let driver = self.link("driver").map(|name| Path::new(BUS).join("drivers").join(name));
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", GIVE_BACK, "kmatrix-port"])
            .arg(&self.0)
            .arg(self.read("driver_override").replace("(null)", ""))
            .arg(driver.clone().unwrap_or_default());
        let holder = lock.try_clone().or_host(&doing)?;
        let returner = PortReturner(
            shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(holder)
                .process_group(0)
                .spawn()
                .or_host(&doing)?,
        );
        fs::write(self.0.join("driver_override"), DRIVER).or_host(&doing)?;
        driver.iter().try_for_each(|driver| fs::write(driver.join("unbind"), &address)).or_host(&doing)?;
        fs::write(Path::new(BUS).join("drivers").join(DRIVER).join("bind"), &address).or_host(&doing)?;
        Ok(returner)
    }
}

/// The shell that runs [`GIVE_BACK`]. Dropping it has the port given back.
struct PortReturner(std::process::Child);

impl Drop for PortReturner {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let start = Instant::now();
        while matches!(self.0.try_wait(), Ok(None)) && start.elapsed() < RETURN_LIMIT {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Drop it after the guests that use the ports.
pub struct Claim {
    returners: Vec<PortReturner>,
    locks: Vec<File>,
}

/// `guests` has each one's ports, and its memory.
pub fn claim(context: &Context, guests: &[(Vec<PciFunction>, u64)], may_bind: bool) -> Result<Claim> {
    let mut ports: Vec<&PciFunction> = guests.iter().flat_map(|(ports, _)| ports).collect();
    // In one order, so that two runs cannot each hold what the other waits for.
    ports.sort_by_key(|port| &port.0);
    let mut claim = Claim {
        returners: Vec::new(),
        locks: ports.iter().map(|port| port.lock(context)).collect::<Result<_>>()?,
    };
    checks::check(guests, may_bind)?;
    for (port, lock) in
        ports.iter().zip(&claim.locks).filter(|(port, _)| port.link("driver").as_deref() != Some(DRIVER))
    {
        load_driver(context)?;
        claim.returners.push(port.bind(lock)?);
    }
    for port in ports {
        let device = format!("/dev/vfio/{}", port.link("iommu_group").unwrap_or_default());
        let access = nix::unistd::AccessFlags::R_OK | nix::unistd::AccessFlags::W_OK;
        nix::unistd::access(device.as_str(), access).or_host(format_args!(
            "the port {} needs {device}, which must be open to this user",
            port.address()
        ))?;
    }
    Ok(claim)
}

fn load_driver(context: &Context) -> Result<()> {
    let folder = Path::new(BUS).join("drivers").join(DRIVER);
    if !folder.exists() {
        let mut modprobe = Command::new("modprobe");
        modprobe.arg(DRIVER).env("PATH", "/usr/sbin:/sbin:/usr/bin:/bin");
        let _ = crate::process::output(context, modprobe, b"", RETURN_LIMIT);
    }
    folder.exists().then_some(()).ok_or_else(|| {
        Error::Host(format!("the host's kernel has no {DRIVER}; run `modprobe {DRIVER}` to see why"))
    })
}
