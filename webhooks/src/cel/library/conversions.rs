//! Where the crate's timestamps and doubles differ from Go's.

use cel::Value;

use super::Library;

/// A timestamp in UTC; any other value as it is.
pub(in crate::cel) const IN_UTC: &str = "@inUtc";
/// A timestamp or a double as the string that Go makes of it; any other value as it is.
pub(in crate::cel) const AS_GO_PRINTS: &str = "@asGoPrints";
pub(in crate::cel) const TIME_GETTERS: &str =
    "getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes";

pub(super) fn declare(env: &mut Library) {
    declare!(env, Function IN_UTC, |value: Value| match value {
        Value::Timestamp(time) => Value::Timestamp(time.to_utc().fixed_offset()),
        other => other,
    });
    declare!(env, Function AS_GO_PRINTS, |value: Value| match value {
        Value::Timestamp(time) => {
            let decimals = time.format("%.9f").to_string();
            let decimals = decimals.trim_end_matches('0').trim_end_matches('.');
            let text = format!("{}{decimals}{}", time.format("%FT%T"), time.format("%:z"));
            text.replace("+00:00", "Z").into()
        }
        Value::Float(number) => shortest(number).into(),
        other => other,
    });
}

/// `0.0001` and `123456`, but `1e-05` and `1.234567e+06`.
fn shortest(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}
