//! The `wandb-ingress` reconciler.

use std::collections::BTreeMap;

use admitd_webhooks::k8s::json::{get, get_str};
use admitd_webhooks::k8s::object::{Labels, Meta};
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::wandb::wandb_networking::Networking;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::install::{App, Hosts, Install};
use crate::controller::Builtin;
use crate::controller::runtime::{Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit};

const INGRESSES: Resource = Resource::built_in("networking.k8s.io", "ingresses", "Ingress");
const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "wandb-operator");
const INSTANCE: &str = "app.kubernetes.io/instance";

/// Keeps the one Ingress of each Weights & Biases installation in mode ingress.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WandbIngress {
    /// The path prefixes of each app that has no ingressTemplate. Default: those of api, frontend,
    /// weave and weave-trace.
    routes: BTreeMap<String, Vec<String>>,
}

impl Default for WandbIngress {
    fn default() -> Self {
        let routes = [
            ("api", "/api /artifacts /artifactsV2 /files /graphql /graphql2 /oidc"),
            ("frontend", "/"),
            ("weave", "/weave/"),
            ("weave-trace", "/traces"),
        ];
        Self {
            routes: routes
                .map(|(app, paths)| (app.into(), paths.split(' ').map(String::from).collect()))
                .into(),
        }
    }
}

impl Builtin for WandbIngress {
    const ID: &str = "wandb-ingress";
}

impl WandbIngress {
    fn paths(&self, app: &Item<App>) -> Vec<Value> {
        let first_port = json!({"number": app.ports().first().map(|port| &port["port"])});
        let entry = |path: &str, kind: Option<&str>, port: Option<&Value>| {
            let service = json!({"name": app.meta.name, "port": port.unwrap_or(&first_port)});
            json!({"path": path, "pathType": kind.unwrap_or("Prefix"), "backend": {"service": service}})
        };
        let given = app
            .ingress_template
            .rules
            .iter()
            .filter_map(|rule| rule["http"]["paths"].as_array())
            .flatten();
        let own = given.map(|path| {
            let port = get(path, &["backend", "service", "port"]).filter(|port| **port != json!({}));
            entry(
                get_str(path, &["path"]).unwrap_or("/"),
                get_str(path, &["pathType"]),
                port,
            )
        });
        match own.collect::<Vec<_>>() {
            own if !own.is_empty() => own,
            _ => self
                .routes
                .get(&app.meta.name)
                .into_iter()
                .flatten()
                .map(|path| entry(path, None, None))
                .collect(),
        }
    }
}

fn hosts(
    Hosts {
        hostname,
        additional_hostnames,
    }: &Hosts,
) -> Vec<String> {
    let without_scheme = hostname.split_once("://").map_or(hostname.as_str(), |(_, rest)| rest);
    let main = without_scheme.split([':', '/', '?', '#']).next();
    let mut hosts = Vec::new();
    for host in main
        .into_iter()
        .chain(additional_hostnames.iter().map(String::as_str))
        .map(str::to_lowercase)
    {
        if !host.is_empty() && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    hosts
}

fn annotations(networking: &Networking, class: &str) -> Labels {
    let mut all = Labels::from_iter(
        (class == "nginx").then(|| ("nginx.ingress.kubernetes.io/proxy-body-size".into(), "0".into())),
    );
    all.extend(networking.annotations.clone());
    let issuers = networking
        .tls
        .cert_manager
        .iter()
        .flat_map(|c| [("cluster-issuer", &c.cluster_issuer), ("issuer", &c.issuer)]);
    all.extend(
        issuers
            .filter(|(_, name)| !name.is_empty())
            .map(|(key, name)| (format!("cert-manager.io/{key}"), name.clone())),
    );
    all
}

impl Reconciler for WandbIngress {
    /// A unit goes by its installation's uid, so that it prunes only what that one owns.
    fn declare(&self) -> Declaration {
        let unit_of = |ingress: &Meta| Some(Unit::object(&ingress.namespace, Install::owning(ingress)?));
        Declaration::default()
            .reads(Input::raising(|install: &Item<Install>| {
                Some(Unit::object(&install.meta.namespace, &install.meta.uid))
            }))
            .reads(Input::of::<App>())
            .makes(Output::new(&INGRESSES, unit_of).unmarked(&format!("{}={},{INSTANCE}", MANAGED_BY.0, MANAGED_BY.1)))
    }

    fn plan(
        &self,
        Unit {
            namespace, name: uid, ..
        }: &Unit,
        cx: &Context,
        plan: &mut Plan,
    ) -> Result<(), Stop> {
        let Some(install) = Install::live(namespace, uid, cx)? else {
            plan.keep_the_rest();
            return Ok(());
        };
        let Some(ingress) = install
            .networking
            .ingress()
            .filter(|ingress| !ingress.is_external(&install.meta))
        else {
            return Ok(());
        };
        let paths: Vec<Value> = cx
            .indexed::<App>(uid, Some(namespace))?
            .into_iter()
            .flat_map(|app| self.paths(app))
            .collect();
        let (hosts, secret) = (hosts(&install.wandb), &install.networking.tls.secret_name);
        let name = if ingress.name.is_empty() {
            &install.meta.name
        } else {
            &ingress.name
        };
        for app in cx.partition::<App>(Some(namespace))?.unreadable {
            // An apply would take this app's paths away.
            plan.warn_unreadable(app, "the Ingress stays as it is");
            plan.only_create();
        }
        if paths.is_empty() || hosts.is_empty() {
            plan.keep(INGRESSES, namespace, name);
            return Ok(());
        }
        let spec = json!({
            "ingressClassName": Some(&ingress.ingress_class_name).filter(|class| !class.is_empty()),
            "rules": hosts.iter().map(|host| json!({"host": host, "http": {"paths": paths}})).collect::<Value>(),
            "tls": (!secret.is_empty()).then(|| json!([{"secretName": secret, "hosts": hosts}])),
        });
        let object = Derived::new(INGRESSES, namespace, name, json!({"spec": spec}))
            .labels([MANAGED_BY, (INSTANCE, &install.meta.name)])
            .annotations(annotations(&install.networking, &ingress.ingress_class_name))
            .exclusive(&["spec", "tls"]);
        plan.want(object.attached_to(install.reference()));
        Ok(())
    }
}
