//! nfs-ganesha, from the tools disk, in place of the kernel's server.

use crate::tools;
use anyhow::{Context, Result, bail};
use kmatrix_protocol::{EXPORT, MOUNT_PORT, NFS_PORT, ServerSetup};
use std::fs;

const CONFIG: &str = "/tmp/ganesha.conf";
const LOG: &str = "/tmp/ganesha.log";

fn config(setup: &ServerSetup) -> String {
    let block_size = setup
        .max_block_size
        .map(|size| format!("MaxRead = {size}; MaxWrite = {size}; PrefRead = {size}; PrefWrite = {size};"));
    format!(
        "NFS_CORE_PARAM {{ NFS_Port = {NFS_PORT}; MNT_Port = {MOUNT_PORT}; Protocols = 3, 4; Enable_UDP = false;
            Enable_NLM = false; Enable_RQUOTA = false; RPC_Ioq_ThrdMin = 2; RPC_Ioq_ThrdMax = {}; }}
        NFSv4 {{ Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = \"/tmp\"; }}
        NFS_KRB5 {{ Active_krb5 = false; }}
        EXPORT {{ Export_Id = 1; Path = {EXPORT}; Pseudo = /; Access_Type = RW; Squash = None; SecType = sys;
            Protocols = 3, 4; Transports = TCP; {} FSAL {{ Name = VFS; }} }}\n",
        // It keeps two threads for its own event loops.
        setup.threads + 2,
        block_size.unwrap_or_default(),
    )
}

pub fn start(setup: &ServerSetup) -> Result<()> {
    fs::write(CONFIG, config(setup))?;
    fs::create_dir_all("/run/ganesha")?;
    let mut command = tools::command("/usr/bin/ganesha.nfsd");
    let log = fs::File::options().create(true).append(true).open(LOG)?;
    command
        .args(["-F", "-f", CONFIG, "-L", LOG, "-p", "/run/ganesha/pid"])
        .stdout(log.try_clone()?)
        .stderr(log);
    let mut server = command.spawn().context("cannot start nfs-ganesha")?;
    let log = || fs::read_to_string(LOG).unwrap_or_default();
    let ready = crate::init::wait_for("nfs-ganesha", || {
        std::thread::sleep(std::time::Duration::from_millis(20));
        server
            .try_wait()
            .ok()
            .flatten()
            .map(|_| false)
            .or_else(|| log().contains("NFS SERVER INITIALIZED").then_some(true))
    });
    if !ready.unwrap_or(false) {
        bail!("nfs-ganesha did not start: {}", tools::last_lines(&log()));
    }
    // Its death would otherwise look like a hang.
    std::thread::spawn(move || {
        let status = server.wait().map(|status| status.to_string()).unwrap_or_default();
        crate::fatal(&format!("nfs-ganesha ended with {status}: {}", tools::last_lines(&log())));
    });
    Ok(())
}
