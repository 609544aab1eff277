//! Waiting longer each time that someone undoes our write, so that two writers do not flood the API server.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LAST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Repairs {
    /// What was written last, and when.
    last: Option<(Value, Instant)>,
    pause: Duration,
}

impl Repairs {
    /// When the last write was, if `wanted` would repeat it soon after.
    fn repeats(&self, wanted: &Value) -> Option<Instant> {
        let (written, time) = self.last.as_ref()?;
        (written == wanted && time.elapsed() < 2 * LAST_PAUSE).then_some(*time)
    }

    /// When `wanted` may be written, if that is not now.
    pub fn not_before(&self, wanted: &Value) -> Option<Instant> {
        Some(self.repeats(wanted)? + self.pause).filter(|due| *due > Instant::now())
    }

    pub fn note_write(&mut self, wanted: &Value) {
        self.pause = match self.repeats(wanted) {
            Some(_) => (self.pause * 2).clamp(FIRST_PAUSE, LAST_PAUSE),
            None => Duration::ZERO,
        };
        self.last = Some((wanted.clone(), Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_fight_is_slowed_down() {
        let mut repairs = Repairs::default();
        let wanted = Value::from(1);
        let mut pauses = Vec::new();
        for _ in 0..10 {
            let pause = repairs.not_before(&wanted).map(|due| due - Instant::now());
            pauses.push(pause.unwrap_or_default().as_secs());
            tokio::time::advance(pause.unwrap_or_default()).await;
            repairs.note_write(&wanted);
        }
        assert_eq!(pauses, [0, 0, 1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(repairs.not_before(&Value::from(2)), None);
        tokio::time::advance(2 * LAST_PAUSE).await;
        repairs.note_write(&wanted);
        assert_eq!(repairs.not_before(&wanted), None);
    }
}
