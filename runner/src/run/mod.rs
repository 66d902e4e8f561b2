//! Runs a plan into a run folder, round by round, here or on many hosts.

mod active;
mod captures;
pub mod default_link;
pub mod doctor;
mod exploring;
pub mod fixups;
mod folder;
mod prepare;
mod round;
pub mod shards;
mod shell;

pub use active::{ActiveRun, RunOptions};
pub use folder::{has_nothing_to_add, is_finished, new_folder};
pub use prepare::{
    check_builds_alike, check_same_block_size, check_unchanged, hypervisor, new_tag, same_hosting,
};
pub use round::{Round, run_round};
pub use shell::{add_to_guests, only_cell, prepare_shell};
