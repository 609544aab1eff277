//! When a review must be answered.

use std::time::Duration;

use jiff::SignedDuration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server's `?timeout=` is the time that it has left, rounded up to a second.
pub const TIMEOUT_MARGIN: Duration = Duration::from_millis(1200);

pub fn time_to_answer(query: Option<&str>) -> Duration {
    let timeout = query.and_then(timeout_parameter).unwrap_or(DEFAULT_TIMEOUT);
    let timeout = timeout.clamp(MIN_TIMEOUT, MAX_TIMEOUT);
    timeout.saturating_sub(TIMEOUT_MARGIN).max(timeout / 3)
}

fn timeout_parameter(query: &str) -> Option<Duration> {
    let text = query.split('&').find_map(|pair| pair.strip_prefix("timeout="))?;
    let timeout: SignedDuration = text.parse().ok()?;
    timeout.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_comes_before_the_timeout() {
        let millis = |query| time_to_answer(query).as_millis();
        assert_eq!(millis(Some("a=b&timeout=5s")), 3800);
        assert_eq!(millis(Some("timeout=1s")), 333);
        assert_eq!(millis(Some("timeout=1m0s")), 28_800);
        assert_eq!(millis(None), 8800);
        assert_eq!(millis(Some("timeout=soon")), 8800);
        assert_eq!(millis(Some("timeout=-1s")), 8800);
    }
}
