//! Values in the units that people read them in.

use super::grid::figure;
use kmatrix_core::metric::Unit;
use kmatrix_core::units::{KIB, MIB};

/// The factor that takes a value to the unit that [`label`] names.
pub fn factor(unit: &Unit) -> f64 {
    match unit {
        Unit::BytesPerSecond => 1.0 / MIB as f64,
        Unit::Bytes => 1.0 / KIB as f64,
        Unit::Seconds => 1e3,
        Unit::SecondsPerByte => 1e9,
        Unit::SecondsPerOperation => 1e6,
        Unit::Share => 100.0,
        _ => 1.0,
    }
}

/// Empty for a plain count.
pub fn label(unit: &Unit) -> String {
    match unit {
        Unit::BytesPerSecond => "MiB/s".into(),
        Unit::Bytes => "KiB".into(),
        Unit::Seconds => "ms".into(),
        Unit::SecondsPerByte => "ns/B".into(),
        Unit::SecondsPerOperation => "us/op".into(),
        Unit::Share => "%".into(),
        Unit::Calls | Unit::Count => String::new(),
        other => other.to_string(),
    }
}

/// The value alone, without its [`label`].
pub fn readable(value: f64, unit: &Unit) -> String {
    let (scaled, label) = (value * factor(unit), label(unit));
    let is_whole = label == "%" || (label.is_empty() && value.fract() == 0.0);
    if is_whole { format!("{scaled:.0}") } else { figure(scaled) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_is_shown_as_people_read_it() {
        for (value, unit, expected) in [
            (1_572_864.0, Unit::BytesPerSecond, "1.50 MiB/s"),
            (32768.0, Unit::Bytes, "32.0 KiB"),
            (0.0025, Unit::Seconds, "2.50 ms"),
            (0.034, Unit::Share, "3 %"),
            (7.0, Unit::Calls, "7 "),
            (7.5, Unit::Calls, "7.50 "),
            (7.0, Unit::InstructionsPerByte, "7.00 instructions/B"),
            (7.0, Unit::Other("jobs".into()), "7.00 jobs"),
        ] {
            assert_eq!(format!("{} {}", readable(value, &unit), label(&unit)), expected);
        }
    }
}
