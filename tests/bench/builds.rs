//! What kmatrix adds to a kernel build: nothing to do, and one file to compile.

use crate::sandbox::{Sandbox, cache};
use crate::{median, seconds};
use std::process::Command;

const TURNS: usize = 5;
const FILE: &str = "fs/nfs/read.c";

pub fn run() {
    let sandbox = Sandbox::new("kernels: {k: {debian_source: 6.12, patches: one.diff}}");
    let build = || drop(sandbox.kmatrix("kernel build m.yaml k").exits(0));
    // Each edit is new, so that neither kmatrix's cache nor ccache has seen it.
    let new_line = || format!("const long nfs_benchmark = {};", fastrand::u32(..));
    let patch = || {
        let context = " // SPDX-License-Identifier: GPL-2.0-only";
        sandbox.write(
            "one.diff",
            format!("--- a/{FILE}\n+++ b/{FILE}\n@@ -1,2 +1,3 @@\n{context}\n+{}\n /*\n", new_line()),
        );
    };
    patch();
    build();

    // The peer is make itself, with the same variables, in the very folder that kmatrix builds in.
    let workspaces = std::fs::read_dir(cache().join("builds")).unwrap().flatten().map(|entry| entry.path());
    let source = workspaces
        .max_by_key(|folder| folder.join("build.log").metadata().and_then(|log| log.modified()).ok())
        .unwrap()
        .join("source");
    let compiler = if Command::new("ccache").arg("-V").output().is_ok() { "CC=ccache gcc" } else { "CC=gcc" };
    let bare_make = || {
        let mut make = Command::new("make");
        make.current_dir(&source).env_remove("MAKEFLAGS").env("LOCALVERSION", "").env("LC_ALL", "C");
        make.envs(
            [
                ("USER", "kmatrix"),
                ("HOST", "kmatrix"),
                ("VERSION", "1"),
                ("TIMESTAMP", "Thu Jan  1 00:00:00 UTC 1970"),
            ]
            .map(|(name, value)| (format!("KBUILD_BUILD_{name}"), value)),
        );
        let jobs = format!("-j{}", std::thread::available_parallelism().unwrap());
        assert!(
            make.args([&jobs, "O=.build", "ARCH=x86_64", compiler, "vmlinux"])
                .output()
                .unwrap()
                .status
                .success()
        );
    };

    let (mut ours, mut bare, mut cached) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..TURNS {
        let text = std::fs::read_to_string(source.join(FILE)).unwrap();
        std::fs::write(source.join(FILE), text.replace(text.lines().nth(1).unwrap(), &new_line())).unwrap();
        bare.push(seconds(bare_make));
        patch();
        ours.push(seconds(build));
        cached.push(seconds(build));
    }
    let [ours, bare, cached] = [ours, bare, cached].map(median);
    println!("| Median of {TURNS} turns | kmatrix | bare make | ratio |\n|---|---|---|---|");
    println!("| a one-file patch | {ours:.1} s | {bare:.1} s | {:.2} |", ours / bare);
    println!("| a cached kernel | {cached:.2} s | | |");
}
