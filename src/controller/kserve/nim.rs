//! The `nim` reconciler: from an Account's API key to its models, runtime template and pull Secret.
//!
//! What is due follows from what is stored, so a restart calls nobody: the status says when, the
//! pull Secret for which key, and the ConfigMap for which list of models.

mod account;
mod ngc;
mod settings;
mod status;
mod steps;
mod template;

use admitd_core::apis::platform::Platform;
use admitd_core::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_core::k8s::object::Meta;
use admitd_webhooks::policy::builtin::kserve::nim_account::ACCOUNTS;
use serde_json::json;

use self::account::{Account, DataScienceCluster};
pub use self::settings::Nim;
use self::template::TEMPLATES;
use crate::controller::runtime::{Context, Declaration, Input, Output, Plan, Reconciler, Stop, Unit};
use crate::kube::Change;
use crate::kube::permission::Permission;

const FINALIZER: &str = "runtimes.opendatahub.io/nim-cleanup-finalizer";

/// Each of our objects is named `<account>-<suffix>`.
fn unit_of(made: &Meta) -> Option<Unit> {
    let (account, _suffix) = made.name.rsplit_once('-')?;
    Some(Unit::object(&made.namespace, account))
}

impl Reconciler for Nim {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .makes(Output::new(&CONFIG_MAPS, unit_of))
            .makes(Output::new(&TEMPLATES, unit_of))
            .makes(Output::new(&SECRETS, unit_of))
            .reads(Input::each::<Account>())
            .reads(Input::of::<DataScienceCluster>())
            .reads(Input::of::<Platform>())
            .owned_by(ACCOUNTS)
            .finalizes(ACCOUNTS, FINALIZER)
            .needs(Permission::new(&ACCOUNTS, &["patch"]).on_subresource("status"))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(account) = cx.get::<Account>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        let is_active = account.is_live() && !self.removed;
        let edits_finalizer = plan.finalizer(account, FINALIZER, is_active);
        if edits_finalizer && is_active {
            plan.keep_the_rest();
        }
        // An edit of the finalizer changes the Account, so the status waits for the next pass.
        if edits_finalizer || !account.is_live() {
            return Ok(());
        }

        let mut status = account.status.clone();
        if is_active {
            steps::run(self, account, cx, plan, &mut status)?;
        } else {
            status.remove(&account.meta, cx.now);
        }
        if status != account.status {
            let patch = json!({"status": status.checked_at(cx.now)});
            plan.edit(account, "status", Change::Merge, patch);
        }
        Ok(())
    }
}
