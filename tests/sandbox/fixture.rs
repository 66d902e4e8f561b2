//! Copies of the folders that releases wrote. Each format has a README under `tests/fixtures` that says what they are.

use super::{Sandbox, repository, sh};
use serde_json::Value;
use std::path::PathBuf;

pub fn fixtures() -> PathBuf {
    repository().join("tests/fixtures")
}

impl Sandbox {
    /// With a copy of the fixture, on a host that can boot nothing.
    pub fn of_fixture(name: &str) -> Self {
        let sandbox = Self::without_guests("");
        sandbox.copy_fixture(name);
        sandbox
    }

    pub fn copy_fixture(&self, name: &str) {
        sh(&self.path(""), &format!("cp -R '{}/.' .", fixtures().join(name).display()));
    }

    /// Changes a stored header to say that it was written on this host, since no other may resume it.
    pub fn move_to_this_host(&self, header_file: &str) {
        // No cell falls to this shard, so the host's facts are stored with no boot.
        self.kmatrix("run base.yaml --shard 2/2 --accel tcg --out empty").exits(0);
        let here = self.read_json("empty/run.json");
        let mut header = self.read_json(header_file);
        for fact in ["cpu", "qemu"] {
            header["host"][fact] = here["host"][fact].clone();
        }
        self.write(header_file, header.to_string());
    }

    /// Changes the keys in a bisection's journal to those that its kernels have on this host. Each comes
    /// with its name in the journal, and with its folder in the cache.
    pub fn rekey_journal(&self, kernels: &[(String, PathBuf)]) {
        let mut records = self.read_json_lines("run/journal.jsonl");
        for (name, folder) in kernels {
            let built = records.iter_mut().find(|record| record["built"]["kernel"] == **name).unwrap();
            built["built"]["key"] = folder.file_name().unwrap().to_str().into();
        }
        self.write_journal(&records);
    }

    pub fn write_journal(&self, records: &[Value]) {
        self.write(
            "run/journal.jsonl",
            records.iter().map(|record| format!("{record}\n")).collect::<String>(),
        );
    }
}
