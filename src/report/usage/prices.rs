//! `--prices`: pricing records anew, by the models of a config.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use admitd_quota::api::budget::Decimal;
use admitd_quota::api::gpu_usage::GpuUsage;
use admitd_quota::meter::Billing;
use admitd_quota::requests::model::GpuModel;
use admitd_quota::requests::product::{VENDORS, tells_of_parts};
use admitd_webhooks::config::Config;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::settings::decode;
use anyhow::{Result, ensure};

use crate::quota::meter::{self, MeterSettings};

pub struct PriceList {
    billing: Billing,
    /// The model and its price, by a name that a record may have: the model's own, or that of its Nodes' product.
    by_name: BTreeMap<String, (Arc<str>, Option<Decimal>)>,
}

impl PriceList {
    /// The prices in `config`, which was read from `path`.
    pub fn of(config: &Config, path: &Path) -> Result<Self> {
        let (_, policy) = config.builtin::<GpuQuotaPolicy>();
        let prices = policy.prices();
        let path = path.display();
        ensure!(
            !prices.is_empty(),
            "{path} has no price; give the models in policies.gpu-quota.models an hourlyCost"
        );
        let settings = config.reconcilers.get(meter::ID).cloned().unwrap_or_default();
        let settings: MeterSettings = decode(settings, &["enabled"])?;

        let models = &policy.counted_kinds().gpu_settings.models;
        let priced = |model: &GpuModel| (model.name.clone(), prices.get(&*model.name).copied());
        let mut by_name: BTreeMap<String, (Arc<str>, Option<Decimal>)> = BTreeMap::new();
        for (product, model) in models.iter().filter_map(|model| Some((product_of(model)?, model))) {
            let known = by_name.entry(product.into()).or_insert_with(|| priced(model));
            // The product alone does not tell which of two prices its Nodes had.
            if known.1 != priced(model).1 {
                *known = (product.into(), None);
            }
        }
        by_name.extend(models.iter().map(|model| (model.name.to_string(), priced(model))));
        Ok(Self {
            billing: settings.billing(),
            by_name,
        })
    }

    /// A model that the config lacks is left without a price, so that no total mixes two lists of prices.
    pub(super) fn apply(&self, record: &mut GpuUsage) {
        record.currency = self.billing.currency.to_string();
        for usage in record.groups.iter_mut().flat_map(|group| &mut group.workloads) {
            let listed = self.by_name.get(&*usage.model).cloned();
            (usage.model, usage.hourly_cost) = listed.unwrap_or((usage.model.clone(), None));
            usage.hourly_cost = usage
                .hourly_cost
                .map(|price| self.billing.discounted(price, usage.preemptible));
            usage.currency = None;
        }
    }
}

/// The product that `model` names in its `nodeLabels`, if the model is that product's own device and not a slice of it.
fn product_of(model: &GpuModel) -> Option<&str> {
    VENDORS.iter().find_map(|vendor| {
        let is_card = model
            .resource
            .as_deref()
            .is_none_or(|resource| vendor.resources[0] == resource)
            && model.device_class.as_deref().is_none_or(|class| class == vendor.driver);
        let (_, product) = vendor.product_label(&model.node_labels)?;
        (is_card && !model.node_labels.iter().any(tells_of_parts)).then_some(product.as_str())
    })
}
