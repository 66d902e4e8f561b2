//! The results of one run of one tool, and how a reader gathers them.

use kmatrix_core::metric::{Headline, Metric, Metrics, work};
use kmatrix_core::record::Sample;
use kmatrix_core::stats::median;
use kmatrix_core::units::Bytes;
use std::collections::HashMap;

const LONGEST_TITLE: usize = 40;

#[derive(Debug, Default)]
pub struct Table {
    /// What the file says above it, if anything.
    pub title: Option<String>,
    /// Where it begins, from 0.
    pub line: usize,
    pub samples: Vec<Sample>,
    /// Where it was mounted, if it is of a mount.
    pub mount: Option<String>,
    /// Of a mount: for how many seconds it has counted.
    pub age: Option<u64>,
    /// Of a mount, as the kernel shows them.
    pub options: Option<String>,
}

pub fn title(text: &str) -> String {
    text.trim().trim_start_matches(['-', '*', ' ']).chars().take(LONGEST_TITLE).collect()
}

pub fn sample(workload: &str, test: &str, [size, record]: [Option<Bytes>; 2], metrics: Metrics) -> Sample {
    Sample {
        workload: workload.into(),
        test: test.into(),
        size,
        record,
        turn: 1,
        metrics,
        ..Sample::default()
    }
}

/// For a sample that has no throughput to stand for it.
pub fn with_headline(sample: Sample, metric: Metric) -> Sample {
    Sample { headline: Some(Headline::of(metric).into()), ..sample }
}

type Key = (String, Option<Bytes>, Option<Bytes>);

fn key(sample: &Sample) -> Key {
    (sample.test.clone(), sample.size, sample.record)
}

/// Gathers samples into tables, for tools whose output does not say where one run ends.
#[derive(Default)]
pub struct Tables {
    done: Vec<Table>,
    current: Table,
    /// The places of its samples.
    known: HashMap<Key, usize>,
    /// The last line of prose since the last sample.
    pub caption: Option<String>,
}

impl Tables {
    pub fn end(&mut self) {
        let table = std::mem::take(&mut self.current);
        self.done.extend((!table.samples.is_empty()).then_some(table));
        self.known.clear();
    }

    /// The one in this table with the same test and sizes.
    pub fn twin_of(&self, sample: &Sample) -> Option<&Sample> {
        self.known.get(&key(sample)).map(|place| &self.current.samples[*place])
    }

    /// A test that comes again begins another run, and so does a caption such as `New kernel:`.
    pub fn add(&mut self, line: usize, sample: Sample) {
        let caption = self.caption.take();
        if self.twin_of(&sample).is_some() || caption.as_ref().is_some_and(|text| text.ends_with(':')) {
            self.end();
        }
        if self.current.samples.is_empty() {
            (self.current.title, self.current.line) = (caption.as_deref().map(title), line);
        }
        self.known.insert(key(&sample), self.current.samples.len());
        self.current.samples.push(sample);
    }

    pub fn finish(mut self) -> Vec<Table> {
        self.end();
        self.done
    }
}

impl Table {
    /// Over a network, reading and writing meet the same limit. One that is many times the other never left the client.
    pub fn flag_cached(&mut self) -> Option<String> {
        const TOO_GOOD: f64 = 5.0;
        let speed = |tests: &[&str]| {
            let own =
                Vec::from_iter(self.samples.iter().filter(|sample| tests.contains(&sample.test.as_str())));
            // Small files are ruled by the cost of a commit, so the larger half tells.
            let size = |sample: &Sample| sample.size.map_or(0.0, |size| size.0 as f64);
            let middle = median(own.iter().map(|sample| size(sample)))?;
            let larger = own.iter().filter(|sample| size(sample) >= middle);
            median(larger.filter_map(|sample| sample.metrics.get(&work::THROUGHPUT.metric()).copied()))
        };
        let (reads, writes) = (["read", "reread", "block-read"], ["write", "rewrite", "block-write"]);
        let (read, written) = (speed(&reads)?, speed(&writes)?);
        let (tests, note) = match read / written {
            ratio if ratio > TOO_GOOD => {
                (reads, format!("sequential reads look cached: they are {ratio:.0} times as fast as writes"))
            }
            ratio if ratio < 1.0 / TOO_GOOD => (
                writes,
                format!("sequential writes look cached: they are {:.0} times as fast as reads", 1.0 / ratio),
            ),
            _ => return None,
        };
        let flagged = self.samples.iter_mut().filter(|sample| tests.contains(&sample.test.as_str()));
        flagged.filter(|sample| sample.note.is_empty()).for_each(|sample| sample.note.clone_from(&note));
        Some(note)
    }
}
