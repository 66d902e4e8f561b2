//! `kmatrix cache`

use super::{Exit, output};
use crate::context::Context;
use crate::provision::cache::{self, Cache, PruneRules, Pruned};
use crate::report::grid::Grid;
use kmatrix_core::error::Result;
use kmatrix_core::text::counted;
use kmatrix_core::units::{Bytes, Span};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List what is cached, with sizes (the default)
    List,
    /// Remove what has not been used lately. What a run is using stays, and so does a kernel that an unfinished one needs
    Prune(Prune),
}

#[derive(clap::Args)]
struct Prune {
    /// Remove what has been idle this long [default: 30d, unless --max-size is given]
    #[arg(long, value_name = "TIME")]
    older_than: Option<Span>,
    /// Remove the longest idle until the rest fits in this
    #[arg(long, value_name = "SIZE")]
    max_size: Option<Bytes>,
    /// Remove everything, even the kernels of unfinished runs
    #[arg(long, conflicts_with_all = ["older_than", "max_size"])]
    all: bool,
}

pub(super) fn run(arguments: &Arguments, _: &Context) -> Result<Exit> {
    let cache = Cache::open()?;
    output::print(&match arguments.action {
        None | Some(Action::List) => listing(&cache, cache::size_limit()?),
        Some(Action::Prune(Prune { older_than, max_size, all })) => {
            describe(&cache.prune(&PruneRules { older_than, max_size, all, spares_recent: false })?)
        }
    })?;
    Ok(Exit::Success)
}

fn listing(cache: &Cache, limit: Bytes) -> String {
    let items = cache.all_items();
    let total = Bytes(items.iter().map(|item| item.bytes).sum()).roughly();
    let mut rows = vec![["kind", "size", "idle", "what"].map(str::to_owned).to_vec()];
    for item in items {
        let idle = format!("{}d", item.idle.as_secs() / 86_400);
        let held = item.held_for.map(|folder| format!(" (kept for {})", folder.display()));
        rows.push(vec![
            item.kind.name().into(),
            Bytes(item.bytes).roughly(),
            idle,
            item.label.unwrap_or_default() + &held.unwrap_or_default(),
        ]);
    }
    let table = Grid { rows, keys: 4, numeric: false }.render(output::width());
    format!("{table}{total} in {}, whose limit is {limit}\n", cache.root().display())
}

fn describe(pruned: &Pruned) -> String {
    let spared = match pruned.in_use {
        0 => String::new(),
        in_use => format!("; {} in use stayed", counted(in_use, "item")),
    };
    let (removed, freed, left) =
        (counted(pruned.removed, "item"), pruned.freed.roughly(), pruned.left.roughly());
    format!("Removed {removed} ({freed}), and {left} is left{spared}.\n")
}
