//! Lays a kernel's code out differently, and changes nothing that runs.
//!
//! Where a function falls in the caches can move a result by a few percent. Padding at the end of a file moves all
//! that is linked after it, and only the padded files are compiled again.

use super::git::Git;
use crate::provision::cache;
use kmatrix_core::error::Result;

/// They lie among the code that NFS runs. A version that lacks one does without it.
const FILES: [&str; 24] = [
    "init/main.c",
    "arch/x86/kernel/irq.c",
    "kernel/softirq.c",
    "kernel/workqueue.c",
    "kernel/locking/mutex.c",
    "mm/filemap.c",
    "mm/readahead.c",
    "mm/util.c",
    "fs/read_write.c",
    "fs/file.c",
    "fs/nfs/file.c",
    "fs/nfs/pagelist.c",
    "fs/nfs/read.c",
    "fs/nfsd/nfssvc.c",
    "fs/nfsd/vfs.c",
    "lib/string.c",
    "drivers/virtio/virtio.c",
    "net/socket.c",
    "net/core/datagram.c",
    "net/ipv4/ip_input.c",
    "net/ipv4/tcp_timer.c",
    "net/sunrpc/sched.c",
    "net/sunrpc/socklib.c",
    "net/sunrpc/svc.c",
];

/// The same number gives the same padding in every version of kmatrix.
fn padding(layout: u32, file: &str) -> String {
    let hash = cache::key_of(&(layout, file));
    let [code, data] =
        [&hash[..2], &hash[2..4]].map(|byte| 16 * (1 + u32::from_str_radix(byte, 16).unwrap_or(0)));
    format!(
        "\nstatic void __attribute__((__used__)) kmatrix_padding(void) {{ __asm__ volatile(\".skip {code}, 0x90\"); }}\n\
         static char kmatrix_data_padding[{data}] __attribute__((__used__)) = {{ 1 }};\n"
    )
}

/// The tree with its files padded. `None` if it has none of them.
pub fn padded(git: &Git, tree: &str, layout: u32) -> Result<Option<String>> {
    let mut entries = String::new();
    for file in git.run([&["ls-tree", "--name-only", tree, "--"], &FILES[..]].concat())?.lines() {
        let mut text = git.bytes(["cat-file", "blob", &format!("{tree}:{file}")], b"")?;
        text.extend(padding(layout, file).bytes());
        let blob = git.bytes(["hash-object", "-w", "--stdin"], &text)?;
        entries += &format!("100644 {}\t{file}\n", String::from_utf8_lossy(&blob).trim());
    }
    if entries.is_empty() {
        return Ok(None);
    }
    let git = git.with_index("patching");
    git.run(["read-tree", tree])?;
    git.bytes(["update-index", "--index-info"], entries.as_bytes())?;
    git.run(["write-tree"]).map(Some)
}
