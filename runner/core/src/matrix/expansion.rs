//! From one value of each axis to a cell, within limits on what all the cells hold together.

use super::axes::{Axis, Choice};
use super::cell::CellKeys;
use super::unused::{self, UnusedKeys};
use super::{Cell, Comparison, Export, Settings, both_sides, mount_words, path};
use crate::units::{Bytes, MIB};
use crate::yaml::{self, Fault, Reading, Result, YamlNode};
use std::hash::{DefaultHasher, Hash, Hasher};

/// Of all the cells, as a run folder stores them. They are all held in memory, and more than once.
const MAX_STORED: u64 = 256 * MIB;

pub struct Expansion<'a> {
    pub tree: &'a YamlNode,
    pub axes: &'a [Axis],
    /// Places among the axes.
    pub compared: &'a [usize],
    /// The keys beside a cell's own.
    pub other_keys: &'a [&'static str],
}

pub struct Expanded {
    pub cells: Vec<Cell>,
    /// For each cell, and each compared axis in turn: a hash of what is left of its value once other axes have had
    /// their say and the keys that have no effect are left out.
    effective: Vec<Vec<u64>>,
}

impl Expansion<'_> {
    pub fn expand(&self, choices: &[Choice], reading: &mut Reading) -> Result<Expanded> {
        let mut expanded = Expanded { cells: Vec::new(), effective: Vec::new() };
        let (mut unused_keys, mut stored) = (UnusedKeys::default(), 0);
        for choice in choices {
            let tree = both_sides::hand_out(self.tree_of(choice)?, reading)?;
            let cell = self.cell(&tree, choice, reading)?;
            stored += self.stored_size(&cell);
            if stored > MAX_STORED {
                let what =
                    format!("the settings of these {} cells take over {}", choices.len(), Bytes(MAX_STORED));
                let fix = "split the matrix, or move a long command into a script under `files`";
                return Err(Fault::new(what, fix));
            }
            let keys = [unused::keys(&cell.settings, self.axes), std::mem::take(&mut reading.doubtful_keys)]
                .concat();
            let effective = unused_keys.take_out(tree, keys)?;
            let of_axis = |axis: &usize| fingerprint(path::lookup(&effective, self.axes[*axis].path()));
            expanded.effective.push(self.compared.iter().map(of_axis).collect());
            expanded.cells.push(cell);
        }
        unused_keys.warn(reading);
        Ok(expanded)
    }

    fn tree_of(&self, choice: &Choice) -> Result<YamlNode> {
        // Whole sections first, so that an axis inside one is not overwritten by it.
        let mut order: Vec<(&Axis, usize)> = self.axes.iter().zip(choice.iter().copied()).collect();
        order.sort_by_key(|(axis, _)| axis.path().len());
        order.into_iter().try_fold(self.tree.clone(), |tree, (axis, index)| {
            path::with(&tree, axis.path(), &axis.entry.place, axis.value(index))
        })
    }

    fn cell(&self, tree: &YamlNode, choice: &Choice, reading: &mut Reading) -> Result<Cell> {
        let values: Vec<String> =
            self.axes.iter().zip(choice).map(|(axis, index)| axis.labels[*index].clone()).collect();
        let id = if values.is_empty() { "default".to_owned() } else { values.join("/") };
        let keys: CellKeys = yaml::read_beside(tree, "a matrix", self.other_keys)?;
        Ok(Cell { id, values, settings: keys.resolve(reading)? })
    }

    /// Its id is repeated for each comparison.
    fn stored_size(&self, cell: &Cell) -> u64 {
        (serde_json::to_vec(cell).map_or(0, |text| text.len()) + cell.id.len() * self.compared.len()) as u64
    }

    /// Why a comparison cannot have a verdict, if its two cells only seem to differ.
    pub fn obstacle(&self, expanded: &Expanded, comparison: &Comparison) -> Option<String> {
        let Comparison { axis, cell, baseline, .. } = comparison;
        let pair = [*cell, (*baseline)?];
        let place = self.compared.iter().position(|compared| self.axes[*compared].path() == axis)?;
        let [one, other] = pair.map(|cell| expanded.effective[cell][place]);
        let is_void = one == other || differ_in_idle_words(axis, pair.map(|cell| &expanded.cells[cell]));
        is_void.then(|| format!("they differ only in a part of `{axis}` that has no effect"))
    }
}

/// Two lists of options may also come to the same because one only spells out a default. That has its effect.
fn differ_in_idle_words(axis: &str, cells: [&Cell; 2]) -> bool {
    let [one, other] = cells.map(|cell| &cell.settings);
    let mut words =
        cells.iter().flat_map(|cell| cell.id.split([',', ' ', '/', '[', ']', '{', '}', '(', ')']));
    let export = |settings: &Settings| Some(Export::of(settings.server.own()?));
    match axis {
        "mount" | "mount.options" => {
            one.mount.without_idle_options() == other.mount.without_idle_options()
                && (one.mount != other.mount
                    || words.any(|word| mount_words::why_dropped(word, true).is_some()))
        }
        "server.options" => export(one) == export(other) && words.any(|word| word.starts_with("fsid=")),
        _ => false,
    }
}

/// The order of a map's keys does not count.
fn fingerprint(value: Option<YamlNode>) -> u64 {
    let mut hasher = DefaultHasher::new();
    match value.as_ref().map(|value| (value, value.flattened(""))) {
        Some((_, Ok(entries))) => {
            let mut leaves = Vec::from_iter(entries.iter().map(|it| (&it.key, it.value.to_string())));
            leaves.sort();
            leaves.iter().for_each(|leaf| leaf.hash(&mut hasher));
        }
        Some((value, Err(_))) => value.to_string().hash(&mut hasher),
        None => {}
    }
    hasher.finish()
}
