//! Kubernetes resource quantities, such as `2`, `1500m` and `80Gi`.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Visitor};

/// A quantity as it was written. Manifests give it as a string or as a number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quantity(pub String);

const NANOS: i128 = 1_000_000_000;

impl Quantity {
    /// The value in billionths, rounded away from zero and saturating; `None` if it is no quantity.
    pub fn nanos(&self) -> Option<i128> {
        let text = self.0.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return None;
        }
        let (binary, decimal) = scale(suffix)?;
        let (digits, dropped) = significand(whole.bytes().chain(fraction.bytes()));
        let exponent = i64::from(decimal) + 9 + dropped - i64::try_from(fraction.len()).ok()?;
        let power = u32::try_from(exponent.unsigned_abs()).map_or(u128::MAX, |e| 10u128.saturating_pow(e));
        let value = digits << binary;
        let value = if exponent < 0 {
            value.div_ceil(power)
        } else {
            value.saturating_mul(power)
        };
        let value = i128::try_from(value).unwrap_or(i128::MAX);
        Some(if text.starts_with('-') { -value } else { value })
    }

    /// The value rounded up to a whole number; 0 if it is negative or no quantity.
    pub fn ceiling(&self) -> u64 {
        let whole = self.nanos().unwrap_or(0).max(0).saturating_add(NANOS - 1) / NANOS;
        i64::try_from(whole).unwrap_or(i64::MAX).unsigned_abs()
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = (0..).zip(BINARY).find(|(_, s)| *s == suffix).map(|(i, _)| (10 * i, 0));
    let decimal = || (-3..).zip(DECIMAL).find(|(_, s)| *s == suffix).map(|(i, _)| (0, 3 * i));
    binary
        .or_else(decimal)
        .or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

/// The leading 20 significant digits, rounded up, and how many digits follow them.
fn significand(digits: impl Iterator<Item = u8>) -> (u128, i64) {
    let (mut value, mut dropped, mut inexact) = (0u128, 0, false);
    for digit in digits {
        if value < 10u128.pow(19) {
            value = value * 10 + u128::from(digit - b'0');
        } else {
            dropped += 1;
            inexact |= digit != b'0';
        }
    }
    (value + u128::from(inexact), dropped)
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct StringOrNumber;

        impl Visitor<'_> for StringOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity")
            }
            fn visit_str<E: Error>(self, value: &str) -> Result<Quantity, E> {
                Ok(Quantity(value.into()))
            }
            fn visit_i64<E: Error>(self, value: i64) -> Result<Quantity, E> {
                Ok(Quantity(value.to_string()))
            }
            fn visit_u64<E: Error>(self, value: u64) -> Result<Quantity, E> {
                Ok(Quantity(value.to_string()))
            }
            fn visit_f64<E: Error>(self, value: f64) -> Result<Quantity, E> {
                Ok(Quantity(value.to_string()))
            }
        }

        deserializer.deserialize_any(StringOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_round_up_and_saturate() {
        let max = i64::MAX.unsigned_abs();
        for (text, whole) in [
            ("2", 2),
            ("2000m", 2),
            ("1500m", 2),
            ("+.5", 1),
            ("1n", 1),
            ("1e-400", 1),
            ("1.5Gi", 1_610_612_736),
            ("2k", 2000),
            ("1e3", 1000),
            ("1E", 1_000_000_000_000_000_000),
            ("1.0000000000000000000000000000000000000001", 2),
            ("0000000000000000000000000000000000000000003", 3),
            ("99999999999999999999999999Ei", max),
            ("1e400", max),
            ("0e400", 0),
            ("-4", 0),
        ] {
            assert_eq!(Quantity(text.into()).ceiling(), whole, "{text}");
        }
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", ".", "Gi", "1.2.3", "1GB", "1 Gi", "1e", "--1", "two"] {
            assert_eq!(Quantity(text.into()).nanos(), None, "{text}");
        }
    }
}
