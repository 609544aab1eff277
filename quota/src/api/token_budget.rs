//! InferCost's TokenBudgets, which a quota can refer to.

use admitd_core::k8s::core::Condition;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::Projection;
use serde::Deserialize;

/// A TokenBudget.
#[derive(Debug)]
pub struct TokenBudget {
    /// This month's spend, in dollars.
    pub spend: f64,
    /// The monthly limit, in dollars.
    pub limit: f64,
    marked_exceeded: bool,
}

impl TokenBudget {
    /// Whether nothing is left.
    pub fn is_spent(&self) -> bool {
        self.marked_exceeded || self.spend >= self.limit
    }
}

impl Projection for TokenBudget {
    const RESOURCE: Resource = Resource::custom("finops.infercost.ai", "tokenbudgets", "TokenBudget", &["v1alpha1"]);

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            #[serde(rename = "monthlyLimitUSD")]
            limit: f64,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            #[serde(rename = "currentSpendUSD")]
            spend: f64,
            conditions: Vec<Condition>,
        }

        let status: Status = object.status()?;
        let marked_exceeded = Condition::holds(&status.conditions, "BudgetExceeded");
        Ok(Self {
            spend: status.spend,
            limit: object.spec::<Spec>()?.limit,
            marked_exceeded,
        })
    }
}
