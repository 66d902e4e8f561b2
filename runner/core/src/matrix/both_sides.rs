//! The key `kernel`, which gives both sides their kernel.

use super::axes::Axis;
use super::overlay::Layers;
use super::path;
use crate::role::Role;
use crate::yaml::{Reading, Result, Value, YamlNode};

pub const KEY: &str = "kernel";

/// Takes out each side's own kernel that must give way: one in a file beneath, and where `kernel` is an axis, one beside
/// it too. Otherwise that axis would move only one side.
pub fn clear_the_way(
    tree: &YamlNode,
    axes: &[Axis],
    layers: &Layers,
    reading: &mut Reading,
) -> Result<YamlNode> {
    let axis = axes.iter().find(|axis| axis.path() == KEY).map(|axis| &axis.entry.value);
    let (Some(both), mut cleared) = (axis.or(tree.get(KEY)), tree.clone()) else { return Ok(tree.clone()) };
    for key in Role::ALL.map(|role| format!("{role}.kernel")) {
        let Some(own) = path::lookup(tree, &key) else { continue };
        if !layers.is_beneath(&own.place, &both.place) {
            if axis.is_none() || layers.is_beneath(&both.place, &own.place) {
                continue;
            }
            let fix = "remove it, or to vary only the other side, make that side's kernel the axis";
            reading.warn(own.fault("this has no effect, since `kernel` is an axis", fix));
        }
        cleared = path::with(&cleared, &key, &own.place, &YamlNode::new(Value::Null, &own.place))?;
    }
    Ok(cleared)
}

/// One cell's tree, in which each side that has no kernel of its own has this one.
pub fn hand_out(mut tree: YamlNode, reading: &mut Reading) -> Result<YamlNode> {
    let Some(both) = tree.get(KEY).cloned() else { return Ok(tree) };
    let mut why_unused = Some("each side has a kernel of its own");
    for role in Role::ALL {
        if ["kernel", "kernels"].iter().all(|key| path::lookup(&tree, &format!("{role}.{key}")).is_none()) {
            tree = path::with(&tree, &format!("{role}.kernel"), &both.place, &both)?;
            why_unused = None;
        }
    }
    reading.doubtful_keys.push((KEY.into(), why_unused));
    Ok(tree)
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::load_over;
    use kmatrix_protocol::FileSystem;

    const ONLY_WORK: &str = "workloads: [iozone]";
    const AXIS: &str = "matrix: {kernel: [debian-6.1, debian-6.12]}";

    /// Each cell's as `client server`, and how many warnings there were.
    fn kernels(text: &str, base: &str, sets: &[&str]) -> (String, usize) {
        let loaded = load_over(text, base, sets).unwrap();
        let of_cell = |cell: &crate::matrix::Cell| {
            Vec::from_iter(cell.settings.guests().map(|(_, it)| it.kernel.name.replace("debian-", "")))
                .join(" ")
        };
        (Vec::from_iter(loaded.plan.cells.iter().map(of_cell)).join(", "), loaded.warnings.len())
    }

    #[test]
    fn one_key_sets_both_sides_unless_a_side_has_a_say_of_its_own() {
        let with_server = "workloads: [iozone]\nserver.kernel: debian-5.10";
        for (text, base, sets, expected, warnings) in [
            ("kernel: debian-6.12", ONLY_WORK, &[][..], "6.12 6.12", 0),
            ("kernel: debian-6.12\nserver.kernel: debian-5.10", ONLY_WORK, &[], "6.12 5.10", 0),
            ("", with_server, &["kernel=debian-6.12"], "6.12 6.12", 0),
            (AXIS, ONLY_WORK, &[], "6.1 6.1, 6.12 6.12", 0),
            (AXIS, with_server, &[], "6.1 6.1, 6.12 6.12", 0),
            (&format!("{AXIS}\nserver.kernel: debian-5.10"), ONLY_WORK, &[], "6.1 6.1, 6.12 6.12", 1),
            (AXIS, ONLY_WORK, &["server.kernel=debian-5.10"], "6.1 5.10, 6.12 5.10", 0),
            (
                "kernel: debian-6.12",
                ONLY_WORK,
                &["server.kernel=debian-6.1", "client.kernel=debian-6.1"],
                "6.1 6.1",
                1,
            ),
        ] {
            assert_eq!(kernels(text, base, sets), (expected.to_owned(), warnings), "{text} {sets:?}");
        }
    }

    #[test]
    fn its_axis_is_compared_and_on_a_disk() {
        let plan = load_over(AXIS, ONLY_WORK, &[]).unwrap().plan;
        assert_eq!(Vec::from_iter(plan.pairs().map(|(pair, baseline)| (pair.cell, baseline))), [(1, 0)]);
        assert_eq!(plan.cells[0].settings.server.own().unwrap().export, FileSystem::Ext4);
    }
}
