//! Sizes, rates, times and shares, parsed once from what the user typed.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Splits `1.5 G` into a number and a unit in lower case, and multiplies by what `scale` makes of the unit.
fn scaled(text: &str, scale: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let product = digits.checked_mul(scale(&unit.trim().to_lowercase())?.into())?;
    (product % divisor == 0).then_some(product / divisor)?.try_into().ok()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scale = |unit: &str| match unit {
            "" | "b" => Some(1),
            "k" | "kb" | "ki" | "kib" => Some(KIB),
            "m" | "mb" | "mi" | "mib" => Some(MIB),
            "g" | "gb" | "gi" | "gib" => Some(GIB),
            "t" | "tb" | "ti" | "tib" => Some(GIB << 10),
            _ => None,
        };
        scaled(text, scale)
            .map(Self)
            .ok_or_else(|| "write a whole number of bytes, such as 4096, 32K or 1.5G".into())
    }
}

impl Bytes {
    /// To one decimal of the largest unit that fits.
    pub fn roughly(self) -> String {
        let (scale, unit) =
            [(GIB, "G"), (MIB, "M")].into_iter().find(|(scale, _)| self.0 >= *scale).unwrap_or((KIB, "K"));
        format!("{:.1}{unit}", self.0 as f64 / scale as f64)
    }
}

/// Exact: the largest unit that divides the size.
impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(GIB, "G"), (MIB, "M"), (KIB, "K")].into_iter();
        let (scale, unit) = units
            .into_iter()
            .find(|(scale, _)| self.0 > 0 && self.0.is_multiple_of(*scale))
            .unwrap_or((1, "B"));
        f.pad(&format!("{}{unit}", self.0 / scale))
    }
}

/// Bits a second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate(pub u64);

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // `Mbps` is bytes to tc and bits to everyone else, so only `bit` is taken.
        let scale = |unit: &str| match unit.trim_end_matches("/s").trim_end_matches('s') {
            "kbit" => Some(1_000),
            "mbit" => Some(1_000_000),
            "gbit" => Some(1_000_000_000),
            _ => None,
        };
        let rate = scaled(text, scale).filter(|bits| *bits >= 100_000);
        rate.map(Self).ok_or_else(|| "write a rate of 100Kbit or more, such as 100Mbit or 2.5Gbit".into())
    }
}

/// A length of time, of at most a year.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Span(pub Duration);

impl Span {
    pub const LONGEST: Duration = Duration::from_secs(366 * 86_400);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// For estimates: to the nearest second.
    pub fn about(duration: Duration) -> Self {
        Self::seconds((duration + Duration::from_millis(500)).as_secs())
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.trim() {
            "0" => Some(Duration::ZERO),
            days if days.ends_with('d') => {
                scaled(days, |unit| (unit == "d").then_some(86_400)).map(Duration::from_secs)
            }
            text => {
                text.to_lowercase().parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok())
            }
        };
        let within = parsed.filter(|time| time.as_secs() <= Self::LONGEST.as_secs());
        within
            .map(Self)
            .ok_or_else(|| "write a time with its unit, such as 20ms, 30s, 5m or 1h30m, up to a year".into())
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::SignedDuration::try_from(self.0).map_err(|_| fmt::Error)?;
        f.pad(&format!("{time:#}").replace(' ', ""))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A share from 0 to 1, typed as a percentage.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Percent(pub f64);

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = if text.trim() == "0" { Some("0") } else { text.trim().strip_suffix('%') };
        let percent = number.and_then(|number| number.trim().parse::<f64>().ok());
        let share =
            percent.filter(|percent| (0.0..=100.0).contains(percent)).map(|percent| Self(percent / 100.0));
        share.ok_or_else(|| "write a percentage with its sign, such as 0.5%".into())
    }
}

/// To a ten-thousandth of a percent, which hides the error of binary fractions.
impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e6).round() / 1e4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_however_typed() {
        for text in ["32k", "32K", "32KB", "32 KiB", "32768", "0.03125M", " 32\u{a0}kB "] {
            assert_eq!(text.parse(), Ok(Bytes(32768)), "{text}");
        }
        for text in ["", "K", "-1K", "1,5G", "0.5", "1.2.3M", "32Q", "99999999999T"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_print_exactly() {
        assert_eq!(
            [1, 1000, 65536, 1536 * MIB].map(|n| Bytes(n).to_string()),
            ["1B", "1000B", "64K", "1536M"]
        );
    }

    #[test]
    fn rates_are_decimal_bits_and_ambiguous_units_are_refused() {
        assert_eq!("100Mbit".parse(), Ok(Rate(100_000_000)));
        assert_eq!("2.5 Gbit/s".parse(), Ok(Rate(2_500_000_000)));
        assert!("100Mbps".parse::<Rate>().is_err() && "100M".parse::<Rate>().is_err());
    }

    #[test]
    fn percentages_print_as_they_were_typed() {
        for text in ["0%", "0.01%", "7%", "100%"] {
            assert_eq!(text.parse::<Percent>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn times_need_a_unit_and_survive_storage() {
        assert_eq!("1h30m".parse(), Ok(Span::seconds(5400)));
        assert!("5".parse::<Span>().is_err() && "-5s".parse::<Span>().is_err());
        for text in ["0", "250us", "1.5s", "90m"] {
            let span: Span = text.parse().unwrap();
            assert_eq!(span.to_string().parse(), Ok(span));
        }
    }
}
