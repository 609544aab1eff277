//! What a ClusterGPUQuota gets for a time: raises and bookings.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Amounts;
use crate::amount::{Amount, Measure, count};
use crate::api::period::{Daily, Fault, Period, instant};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["reason"]))]
pub struct Raise {
    #[serde(flatten)]
    pub amounts: Amounts,
    /// The start of the raise, such as 2027-01-01T00:00:00Z. Default: at once.
    from: Option<String>,
    /// The end of the raise, such as 2027-01-08T00:00:00Z. Only a daily one may have none.
    until: Option<String>,
    /// The hours to which the raise is limited.
    daily: Option<Daily>,
    /// The purpose of the raise.
    pub(super) reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["from", "until", "reason"]))]
pub struct Booking {
    #[serde(flatten)]
    pub amounts: Amounts,
    /// The start of the booking, such as 2027-02-01T08:00:00Z.
    from: String,
    /// The end of the booking.
    until: String,
    /// The time from which the ancestors keep the room from others' regular work. Default: at once.
    hold_from: Option<String>,
    /// The purpose of the booking.
    pub(super) reason: String,
}

/// A raise or a booking whose times have been read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addition {
    pub amount: Amount,
    pub period: Period,
    /// The time from which a booking's room is kept. A raise has none.
    pub hold_from: Option<Timestamp>,
    pub reason: String,
}

/// A booking or a raise that is in force, or is to come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scheduled {
    /// Either booking or raise.
    pub r#type: String,
    #[serde(flatten)]
    pub amounts: Amounts,
    /// Its start, unless it is in force. For a daily raise, that of the next window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Its end. For a daily raise, that of the window.
    pub until: String,
    pub reason: String,
}

impl Raise {
    pub fn read(&self) -> Result<Addition, Fault> {
        if self.until.is_none() && self.daily.is_none() {
            return Err((
                "until".into(),
                "it is missing; write it like 2027-01-08T00:00:00Z".into(),
            ));
        }
        Ok(Addition {
            amount: self.amounts.amount(),
            period: Period::new(self.from.as_deref(), self.until.as_deref(), self.daily.as_ref())?,
            hold_from: None,
            reason: self.reason.clone(),
        })
    }
}

impl Booking {
    pub fn read(&self) -> Result<Addition, Fault> {
        let period = Period::new(Some(&self.from), Some(&self.until), None)?;
        let hold_from = self
            .hold_from
            .as_ref()
            .map(|text| instant("holdFrom", text))
            .transpose()?;
        if hold_from.is_some_and(|time| time > period.from) {
            return Err(("holdFrom".into(), "it is after from; make it earlier".into()));
        }
        // 16 H100s are 16 GPUs too, and would be of no use under a limit on GPUs that stayed as it was.
        let of_models = self
            .amounts
            .models
            .values()
            .map(|gpus| count(*gpus))
            .fold(0, u64::saturating_add);
        let implied = Amount::of(&Measure::Gpus, self.amounts.gpus.map_or(of_models, |_| 0));
        Ok(Addition {
            amount: self.amounts.amount() + implied,
            period,
            hold_from: Some(hold_from.unwrap_or(Timestamp::MIN)),
            reason: self.reason.clone(),
        })
    }
}

impl Addition {
    pub fn is_booking(&self) -> bool {
        self.hold_from.is_some()
    }

    /// `None` once it has ended.
    pub fn scheduled(&self, now: Timestamp) -> Option<Scheduled> {
        let (from, until) = self.period.current_or_next(now)?;
        Some(Scheduled {
            r#type: if self.is_booking() { "booking" } else { "raise" }.into(),
            amounts: Amounts::from(&self.amount.by_measure()),
            from: (from > now).then(|| from.to_string()),
            until: until.to_string(),
            reason: self.reason.clone(),
        })
    }
}
