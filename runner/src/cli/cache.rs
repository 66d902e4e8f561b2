//! `kmatrix cache`

use super::{Exit, output};
use crate::provision::cache::{Cache, Item, Shelf};
use kmatrix_core::error::Result;
use crate::report::grid::Grid;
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
    /// Remove what has not been used lately. What a run is using stays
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
    /// Remove everything
    #[arg(long, conflicts_with_all = ["older_than", "max_size"])]
    all: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let cache = Cache::open(&|_| {})?;
    let items: Vec<Item> = Shelf::BULKY.into_iter().flat_map(|shelf| cache.items(shelf)).collect();
    match &arguments.action {
        None | Some(Action::List) => list(&cache, &items),
        Some(Action::Prune(rules)) => prune(&cache, items, rules),
    }?;
    Ok(Exit::Success)
}

fn list(cache: &Cache, items: &[Item]) -> Result<()> {
    let mut rows = vec![["kind", "size", "idle", "what"].map(str::to_owned).to_vec()];
    for item in items {
        let idle = format!("{}d", item.idle.as_secs() / 86_400);
        rows.push(vec![
            item.shelf.name().into(),
            Bytes(item.bytes).roughly(),
            idle,
            item.label.clone().unwrap_or_default(),
        ]);
    }
    let total = Bytes(items.iter().map(|item| item.bytes).sum()).roughly();
    output::print(&format!(
        "{}{total} in {}\n",
        Grid { rows, keys: 4, numeric: false }.render(output::width()),
        cache.root().display()
    ))
}

fn prune(cache: &Cache, mut items: Vec<Item>, rules: &Prune) -> Result<()> {
    let longest_idle = rules.older_than.or(rules.max_size.is_none().then_some(Span::seconds(30 * 86_400)));
    items.sort_by_key(|item| std::cmp::Reverse(item.idle));
    let before: u64 = items.iter().map(|item| item.bytes).sum();
    let (mut left, mut removed, mut in_use) = (before, 0, 0);
    for item in &items {
        if rules.all
            || longest_idle.is_some_and(|limit| item.idle >= limit.0)
            || rules.max_size.is_some_and(|limit| left > limit.0)
        {
            match cache.evict(item)? {
                true => (left, removed) = (left - item.bytes, removed + 1),
                false => in_use += 1,
            }
        }
    }
    let spared =
        if in_use > 0 { format!("; {} in use stayed", counted(in_use, "item")) } else { String::new() };
    let (freed, left) = (Bytes(before - left).roughly(), Bytes(left).roughly());
    output::print(&format!("Removed {} ({freed}), and {left} is left{spared}.\n", counted(removed, "item")))
}
