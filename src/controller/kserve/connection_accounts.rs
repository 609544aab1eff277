//! The `connection-accounts` reconciler.

use std::time::Duration;

use admitd_core::apis::kserve::{ISVCS, LLMS};
use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::names::is_dns_subdomain;
use admitd_core::k8s::object::{Meta, Object};
use admitd_core::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::kserve::connections::{ANNOTATION, Protocol, account_name};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::odh::SERVICE_ACCOUNTS;
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};
use crate::kube::Collection;
use crate::kube::permission::Permission;

/// Connection Secrets have no label to watch them by, so each is looked at this often.
const RECHECK: Duration = Duration::from_secs(60);

/// Keeps the ServiceAccount that the `connections` policy gives to services with an S3 connection.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[derive(PartialEq)]
pub struct ConnectionAccounts {}

impl Builtin for ConnectionAccounts {
    const ID: &str = "connection-accounts";
    const FOLLOWS: Option<&str> = Some("connections");
}

#[derive(Debug, Default, Deserialize, Hash)]
struct Isvc;

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;
    const METADATA_ONLY: bool = true;
    const ANNOTATIONS: &[&str] = &[ANNOTATION];
}

#[derive(Debug, Default, Deserialize, Hash)]
struct Llm;

impl Watched for Llm {
    const RESOURCE: Resource = LLMS;
    const METADATA_ONLY: bool = true;
    const ANNOTATIONS: &[&str] = &[ANNOTATION];
}

/// A unit is a Secret that some service names.
fn named_secret<T>(service: &Item<T>) -> Option<Unit> {
    let secret = service.meta.annotation(ANNOTATION)?;
    if !is_dns_subdomain(secret) {
        return None;
    }
    Some(Unit::object(&service.meta.namespace, secret))
}

fn secret_of(account: &Meta) -> Option<Unit> {
    let secret = account.name.strip_suffix("-sa")?;
    Some(Unit::object(&account.namespace, secret))
}

/// Reads only the Secret's metadata.
fn is_s3_connection(namespace: &str, name: &str, cx: &Context) -> Result<bool, Stop> {
    let secrets = Collection::of(&SECRETS).within(namespace).metadata();
    let name = name.to_owned();
    let is_s3 = cx.fetch("type".into(), |environment| async move {
        let Some(text) = environment.cluster.get(&secrets, &name).await? else {
            return Ok(false);
        };
        let secret = Object::parse(&text)?;
        Ok(Protocol::of(&secret.meta) == Ok(Protocol::S3))
    })?;
    Ok(*is_s3)
}

impl Reconciler for ConnectionAccounts {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .reads(Input::mapped_to(named_secret::<Isvc>))
            .reads(Input::mapped_to(named_secret::<Llm>))
            .needs(Permission::new(&SECRETS, &["get"]))
            .makes(Output::new(&SERVICE_ACCOUNTS, secret_of))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        if !cx.is_raised {
            return Ok(());
        }
        if is_s3_connection(&unit.namespace, &unit.name, cx)? {
            let content = json!({"secrets": [{"name": unit.name}]});
            let account = Derived::new(SERVICE_ACCOUNTS, &unit.namespace, &account_name(&unit.name), content);
            plan.want(account.unless_present());
        } else {
            // The Secret may be away only for a moment, and the service still runs as the account.
            plan.keep_the_rest();
        }
        plan.requeue_after(RECHECK);
        Ok(())
    }
}
