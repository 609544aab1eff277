//! The settings of `gpu-usage`.

use std::time::Duration;

use admitd_core::k8s::names::{is_label_key, is_label_value};
use admitd_quota::api::budget::{Decimal, Prices};
use admitd_quota::meter::Billing;
use admitd_webhooks::settings::ConfigError;
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_LABELS: usize = 16;
/// The seconds that a record may wait for its turn to be written. Among 5,000 busy namespaces it is 21 minutes.
const LONGEST_WAIT: i64 = 1800;

/// Meters GPU-hours and their cost into GPUUsage records, and holds them against budgets.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct MeterSettings {
    /// The least time between two writes of a record. Default: 60.
    flush_seconds: u16,
    /// The currency of the models' hourlyCost, as an ISO 4217 code. Default: USD.
    currency: String,
    /// The part of the price that preemptible work pays, from 0 to 1. Default: 1.
    preemptible_factor: Decimal,
    /// The name of this cluster in reports over several. Default: the uid of the namespace kube-system.
    cluster: Option<String>,
    /// The namespace labels whose values are recorded, such as cost-center.
    labels: Vec<String>,
    /// The number of months that are kept, the current one included. Default: all.
    pub(super) retention_months: Option<i16>,
    // They come from the models of `gpu-quota`.
    #[serde(skip)]
    pub prices: Prices,
}

impl Default for MeterSettings {
    fn default() -> Self {
        Self {
            flush_seconds: 60,
            currency: "USD".into(),
            preemptible_factor: Decimal::ONE,
            cluster: None,
            labels: Vec::new(),
            retention_months: None,
            prices: Prices::new(),
        }
    }
}

impl MeterSettings {
    pub fn check(&self) -> Result<(), ConfigError> {
        let is_code = self.currency.len() == 3 && self.currency.bytes().all(|byte| byte.is_ascii_uppercase());
        let (field, cause) = if !(1..=3600).contains(&self.flush_seconds) {
            ("flushSeconds".into(), "expected 1 to 3600".into())
        } else if !is_code {
            ("currency".into(), "expected three capitals, such as USD or EUR".into())
        } else if self
            .retention_months
            .is_some_and(|months| !(2..=1200).contains(&months))
        {
            ("retentionMonths".into(), "expected 2 to 1200".into())
        } else if self
            .cluster
            .as_ref()
            .is_some_and(|name| name.is_empty() || !is_label_value(name))
        {
            (
                "cluster".into(),
                "expected a name that is fit for a label's value, such as eu-west".into(),
            )
        } else if !(Decimal::default()..=Decimal::ONE).contains(&self.preemptible_factor) {
            ("preemptibleFactor".into(), "expected 0 to 1, such as 0.4".into())
        } else if self.labels.len() > MAX_LABELS {
            ("labels".into(), format!("there may be {MAX_LABELS} at most"))
        } else if let Some(index) = self.labels.iter().position(|key| !is_label_key(key)) {
            (
                format!("labels[{index}]"),
                "expected the key of a label, such as cost-center".to_owned(),
            )
        } else {
            return Ok(());
        };
        Err(ConfigError::new(field, cause))
    }

    pub(super) fn flush_period(&self) -> Duration {
        Duration::from_secs(self.flush_seconds.into())
    }

    pub fn billing(&self) -> Billing {
        Billing {
            prices: self.prices.clone(),
            preemptible_factor: self.preemptible_factor,
            currency: self.currency.as_str().into(),
            cluster: self.cluster.clone(),
            remember_seconds: i64::from(self.flush_seconds) + LONGEST_WAIT,
            labels: self.labels.clone(),
        }
    }
}
