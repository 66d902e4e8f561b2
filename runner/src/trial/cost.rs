//! Samples under `measure: cost`.

use super::metrics::{Evidence, Witness};
use crate::store::{Headline, Sample, unit_of};

/// Puts instruction counts in place of all that goes by the guest's clock, which is then not real time.
pub fn in_instructions(mut sample: Sample, evidence: &Evidence) -> Sample {
    let is_timeless =
        |metric: &String| metric != "result" && !["B/s", "op/s", "s", "share"].contains(&unit_of(metric));
    for metrics in std::iter::once(&mut sample.metrics).chain(sample.nodes.values_mut()) {
        metrics.retain(|metric, _| is_timeless(metric));
    }
    let total = |of: fn(&kmatrix_protocol::Outcome) -> u64| {
        evidence.clients.iter().map(|client| client.total(of) as f64).sum::<f64>()
    };
    let (work, unit) = match (total(|outcome| outcome.operations), total(|outcome| outcome.bytes)) {
        (operations, _) if operations > 0.0 => (operations, "instructions/op"),
        (_, bytes) if bytes > 0.0 => (bytes, "instructions/B"),
        _ => (1.0, "instructions"),
    };
    let sides: [(&str, &[Witness]); 2] =
        [("cost.client", &evidence.clients), ("cost.server", evidence.server.as_slice())];
    for (metric, nodes) in sides {
        let instructions: f64 =
            nodes.iter().filter_map(|node| node.instructions).map(|count| count as f64).sum();
        sample.metrics.insert(metric.into(), instructions.max(1.0) / work);
    }
    Sample {
        headline: Some(Headline { metric: "cost.client".into(), unit: unit.into(), lower_is_better: true }),
        ..sample
    }
}
