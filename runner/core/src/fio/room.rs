//! How much of the export a fio job needs. It is the least that is certain, so that no job which fits is refused.

use super::JobOptions;
use crate::units::Bytes;
use std::collections::BTreeMap;

/// With one of these, a job that only writes may end before its file is full.
const EARLY_ENDS: [&str; 6] = ["runtime", "io_size", "io_limit", "number_ios", "fill_device", "fill_fs"];

#[derive(Debug, Clone, Copy, Default, Eq)]
pub struct Room {
    /// In the folder that each client has to itself.
    each_client: u64,
    /// In folders that the clients may share.
    shared: u64,
}

/// It follows from the job, and a job that was read from a run folder lacks it. So it makes no two jobs differ.
impl PartialEq for Room {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Room {
    /// Each job comes with its name.
    pub(super) fn of<'a>(jobs: impl Iterator<Item = (&'a str, &'a JobOptions)>) -> Self {
        let mut files = BTreeMap::new();
        for (name, options) in jobs {
            let Some(size) = filled_size(options) else { continue };
            let given = options.get("filename").or(options.get("filename_format"));
            // Clones have a file each, unless it is named. Jobs of one name have the same files.
            let clones =
                options.get("numjobs").filter(|_| given.is_none()).and_then(|count| count.parse().ok());
            let largest = files.entry((options.get("directory"), given.unwrap_or(name))).or_default();
            *largest = size.saturating_mul(clones.unwrap_or(1)).max(*largest);
        }
        let total = |is_shared: bool| {
            let sizes = files.iter().filter(|((folder, _), _)| folder.is_some() == is_shared);
            sizes.map(|(_, size)| *size).fold(0, u64::saturating_add)
        };
        Self { each_client: total(false), shared: total(true) }
    }

    pub fn with_clients(self, clients: u32) -> Bytes {
        Bytes(self.each_client.saturating_mul(clients.into()).saturating_add(self.shared))
    }
}

/// fio fills a file before it reads from it.
fn filled_size(options: &JobOptions) -> Option<u64> {
    let only_writes = matches!(options.pattern(), Some("write" | "randwrite"));
    let may_skip = options.get("rw").is_some_and(|pattern| pattern.contains(':'))
        || EARLY_ENDS.iter().any(|it| options.is_on(it));
    if (only_writes && may_skip) || options.is_on("unlink") || options.get("ioengine") == Some("null") {
        return None;
    }
    let sizes = ["size", "filesize"].into_iter().filter_map(|name| options.get(name)?.parse::<Bytes>().ok());
    sizes.map(|size| size.0).min()
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::try_plan;

    #[test]
    fn plan_refuses_a_job_whose_files_cannot_fit_and_no_other() {
        for (options, clients, needs) in [
            ("--rw=randwrite --size=20g --numjobs=3", 1, Some("60.0G")),
            ("--size=600m --runtime=5", 2, Some("1.2G")),
            ("--size=600m --name=b --size=600m", 1, Some("1.2G")),
            ("--size=600m --numjobs=4 --filename=f --name=b --size=600m --filename=f", 1, None),
            ("--size=600m --directory=${SHARED}", 2, None),
            ("--rw=write --size=20g --runtime=1 --fallocate=none", 1, None),
        ] {
            let matrix =
                format!("client: {{count: {clients}}}\nworkloads: [fio: {{job: 'fio --name=a {options}'}}]");
            let error = try_plan(&matrix).err().map(|error| error.to_string());
            let size = error
                .as_ref()
                .map(|it| it.split_once(" of files do not fit").unwrap().0.rsplit(' ').next().unwrap());
            assert_eq!(size, needs, "{options}");
        }
    }
}
