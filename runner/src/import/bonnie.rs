//! bonnie++'s CSV line.

use super::{Table, sample};
use kmatrix_core::metric::collector::cpu;
use kmatrix_core::metric::{Metrics, work};
use kmatrix_core::role::Role;
use kmatrix_core::units::{Bytes, KIB};

/// In the line's order. Each has a speed and then a CPU percentage.
const TESTS: [&str; 5] = ["putc", "block-write", "block-rewrite", "getc", "block-read"];

pub fn tables(lines: &[String]) -> Result<Vec<Table>, String> {
    let mut tables = Vec::new();
    for (line, number) in lines.iter().zip(1..) {
        // A spreadsheet may have changed the separator, and added quotes.
        let fields: Vec<&str> =
            line.split([',', ';', '\t']).map(|field| field.trim().trim_matches('"')).collect();
        // The fields of the name, the file size, and the first speed.
        let (name, size, first) = match fields[..] {
            _ if fields.len() < 17 => continue,
            ["1.96" | "1.97", ..] => (2, 5, 7),
            ["1.98" | "2.00", ..] => (2, 5, 9),
            // 1.03 has no version field.
            [_, size, ..] if fields.len() == 27 && size.parse::<Bytes>().is_ok() => (0, 1, 2),
            _ => continue,
        };
        let size = fields[size].split(':').next().and_then(|size| size.parse().ok());
        let mut table = Table {
            title: Some(fields[name].to_owned()).filter(|name| !name.is_empty()),
            samples: Vec::new(),
        };
        // `+++++` is bonnie++'s word for too fast to measure.
        for (test, pair) in TESTS
            .iter()
            .zip(fields[first..].chunks_exact(2))
            .filter(|(_, pair)| !pair[0].is_empty() && !pair[0].starts_with('+'))
        {
            let speed: u32 = pair[0]
                .parse()
                .map_err(|_| format!("line {number}: `{}` is not a whole number of K a second", pair[0]))?;
            let mut metrics = Metrics::from([(work::THROUGHPUT.metric(), f64::from(speed) * KIB as f64)]);
            metrics.extend(
                pair[1]
                    .parse::<f64>()
                    .ok()
                    .filter(|percent| percent.is_finite())
                    .map(|percent| (cpu::PART.of(Role::Client, "workload"), percent / 100.0)),
            );
            table.samples.push(sample("bonnie", test, size, None, metrics));
        }
        tables.extend((!table.samples.is_empty()).then_some(table));
    }
    Ok(tables)
}
