//! Kubernetes resource quantities, such as `2`, `1500m` and `80Gi`.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde::de::{Deserialize, Deserializer, Error, Visitor};

/// A quantity as it was written. Manifests give it as a string or as a number.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Quantity(pub String);

pub const NANOS: i128 = 1_000_000_000;

impl Quantity {
    /// In the largest binary unit that leaves a whole number, up to Gi, in which people size GPUs.
    pub fn of_bytes(bytes: u64) -> Self {
        let mut units = [("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)].into_iter();
        let unit = units.find(|(_, size)| bytes > 0 && bytes.is_multiple_of(*size));
        let (suffix, size) = unit.unwrap_or(("", 1));
        Self(format!("{}{suffix}", bytes / size))
    }

    /// The value in billionths, rounded away from zero and saturating; `None` if it is no quantity.
    pub fn nanos(&self) -> Option<i128> {
        let text = self.0.trim();
        let (whole, fraction, suffix) = self.parts()?;
        let scale = Scale::of(suffix)?;
        let significand = Significand::of(whole.bytes().chain(fraction.bytes()));
        let decimal_places = i64::try_from(fraction.len()).ok()?;
        let exponent = i64::from(scale.power_of_ten) + 9 + significand.dropped_digits - decimal_places;
        let magnitude = times_power_of_ten(significand.value << scale.power_of_two, exponent);
        let magnitude = i128::try_from(magnitude).unwrap_or(i128::MAX);
        Some(if text.starts_with('-') { -magnitude } else { magnitude })
    }

    /// Its digits before and after the point, and its suffix.
    fn parts(&self) -> Option<(&str, &str, &str)> {
        let text = self.0.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        (!fraction.contains('.') && whole.len() + fraction.len() > 0).then_some((whole, fraction, suffix))
    }

    /// Whether Kubernetes parses it into an integer: `1.5k`, but not `1000m`, `1.0`, `1.5Gi` or `1Pi`.
    pub fn is_spelled_as_integer(&self) -> bool {
        let Some((whole, fraction, suffix)) = self.parts() else {
            return false;
        };
        let digits = whole.trim_start_matches('0').len().max(1) + fraction.len();
        Scale::of(suffix).is_some_and(|scale| match scale.power_of_two as usize {
            0 => digits <= 18 && i64::from(scale.power_of_ten) >= fraction.len() as i64,
            bits => fraction.is_empty() && digits + bits * 3 / 10 < 15,
        })
    }

    /// As the API server stores it: `500m` for `0.5`, and `1536Mi` for `1.5Gi`. `None` if it is no quantity.
    pub fn canonical(&self) -> Option<Self> {
        let (_, _, suffix) = self.parts()?;
        Some(Self::spelled_like(self.nanos()?, suffix))
    }

    /// The canonical quantity of so many billionths, in units such as `Mi` if `is_binary`.
    pub fn of_nanos(nanos: i128, is_binary: bool) -> Self {
        Self::spelled_like(nanos, if is_binary { "Ki" } else { "" })
    }

    /// A quantity keeps the kind of `suffix` that it was written with.
    fn spelled_like(nanos: i128, suffix: &str) -> Self {
        let is_binary = suffix.ends_with('i') && nanos % NANOS == 0 && nanos.abs() >= 1024 * NANOS;
        let (mut number, step, suffixes): (_, _, &[&str]) = if nanos == 0 {
            (0, 1, &[""])
        } else if is_binary {
            (nanos / NANOS, 1024, &["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
        } else if suffix.len() > 1 && !suffix.ends_with('i') {
            (
                nanos,
                1000,
                &["e-9", "e-6", "e-3", "", "e3", "e6", "e9", "e12", "e15", "e18"],
            )
        } else {
            (nanos, 1000, &["n", "u", "m", "", "k", "M", "G", "T", "P", "E"])
        };
        let mut index = 0;
        while number % step == 0 && index + 1 < suffixes.len() {
            number /= step;
            index += 1;
        }
        Self(format!("{number}{}", suffixes[index]))
    }

    /// The value rounded up to a whole number; 0 if it is negative or no quantity.
    pub fn ceiling(&self) -> u64 {
        let nanos = self.nanos().unwrap_or(0).max(0);
        let whole = nanos.saturating_add(NANOS - 1) / NANOS;
        i64::try_from(whole).unwrap_or(i64::MAX).unsigned_abs()
    }
}

/// Rounds up, and saturates.
fn times_power_of_ten(value: u128, exponent: i64) -> u128 {
    let places = u32::try_from(exponent.unsigned_abs()).unwrap_or(u32::MAX);
    let power = 10u128.saturating_pow(places);
    if exponent < 0 {
        value.div_ceil(power)
    } else {
        value.saturating_mul(power)
    }
}

/// The factor that a suffix stands for.
struct Scale {
    power_of_two: u32,
    power_of_ten: i32,
}

impl Scale {
    fn of(suffix: &str) -> Option<Self> {
        let binary = |power_of_two| Self {
            power_of_two,
            power_of_ten: 0,
        };
        let decimal = |power_of_ten| Self {
            power_of_two: 0,
            power_of_ten,
        };
        Some(match suffix {
            "Ki" => binary(10),
            "Mi" => binary(20),
            "Gi" => binary(30),
            "Ti" => binary(40),
            "Pi" => binary(50),
            "Ei" => binary(60),
            "n" => decimal(-9),
            "u" => decimal(-6),
            "m" => decimal(-3),
            "" => decimal(0),
            "k" => decimal(3),
            "M" => decimal(6),
            "G" => decimal(9),
            "T" => decimal(12),
            "P" => decimal(15),
            "E" => decimal(18),
            _ => decimal(suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        })
    }
}

/// The leading 20 significant digits of a number.
struct Significand {
    /// Rounded up.
    value: u128,
    /// How many digits follow them.
    dropped_digits: i64,
}

impl Significand {
    fn of(digits: impl Iterator<Item = u8>) -> Self {
        let mut value = 0u128;
        let mut dropped_digits = 0;
        let mut inexact = false;
        for digit in digits {
            if value < 10u128.pow(19) {
                value = value * 10 + u128::from(digit - b'0');
            } else {
                dropped_digits += 1;
                inexact |= digit != b'0';
            }
        }
        if inexact {
            value += 1;
        }
        Self { value, dropped_digits }
    }
}

impl JsonSchema for Quantity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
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
    fn each_suffix_is_a_step_above_the_last() {
        let nanos = |suffix: &str| Quantity(format!("1{suffix}")).nanos().unwrap();
        for pair in ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].windows(2) {
            assert_eq!(nanos(pair[1]), 1000 * nanos(pair[0]), "{pair:?}");
        }
        for pair in ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].windows(2) {
            assert_eq!(nanos(pair[1]), 1024 * nanos(pair[0]), "{pair:?}");
        }
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", ".", "Gi", "1.2.3", "1GB", "1 Gi", "1e", "--1", "two"] {
            assert_eq!(Quantity(text.into()).nanos(), None, "{text}");
        }
    }
}
