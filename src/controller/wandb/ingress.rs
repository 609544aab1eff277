//! The `wandb-ingress` reconciler.

use std::collections::BTreeMap;

use admitd_core::k8s::json::{get, get_str};
use admitd_core::k8s::object::{Labels, Meta};
use admitd_core::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::wandb::wandb_networking::Networking;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::install::{App, Hosts, Install};
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit,
};

const INGRESSES: Resource = Resource::built_in("networking.k8s.io", "ingresses", "Ingress");
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const OPERATOR: &str = "wandb-operator";
const INSTANCE: &str = "app.kubernetes.io/instance";

/// Keeps the one Ingress of each Weights & Biases installation in mode ingress.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[derive(PartialEq)]
pub struct WandbIngress {
    /// The path prefixes of each app that has no ingressTemplate. Default: those of api, frontend,
    /// weave and weave-trace.
    routes: BTreeMap<String, Vec<String>>,
}

impl Default for WandbIngress {
    fn default() -> Self {
        let api = [
            "/api",
            "/artifacts",
            "/artifactsV2",
            "/files",
            "/graphql",
            "/graphql2",
            "/oidc",
        ];
        let routes = BTreeMap::from([
            ("api".into(), api.map(String::from).to_vec()),
            ("frontend".into(), vec!["/".into()]),
            ("weave".into(), vec!["/weave/".into()]),
            ("weave-trace".into(), vec!["/traces".into()]),
        ]);
        Self { routes }
    }
}

impl Builtin for WandbIngress {
    const ID: &str = "wandb-ingress";
}

impl WandbIngress {
    /// Those of the app's `ingressTemplate`, else those of our settings.
    fn paths(&self, app: &Item<App>) -> Vec<Value> {
        let mut paths = Vec::new();
        for rule in &app.ingress_template.rules {
            for template in rule["http"]["paths"].as_array().into_iter().flatten() {
                paths.push(ingress_path(app, template));
            }
        }
        if paths.is_empty()
            && let Some(prefixes) = self.routes.get(&app.meta.name)
        {
            for prefix in prefixes {
                let mut path = ingress_path(app, &Value::Null);
                path["path"] = json!(prefix);
                paths.push(path);
            }
        }
        paths
    }
}

/// A path to the app's Service, with defaults for what `template` leaves out.
fn ingress_path(app: &Item<App>, template: &Value) -> Value {
    let port = match get(template, &["backend", "service", "port"]) {
        Some(port) if *port != json!({}) => port.clone(),
        _ => json!({"number": app.ports().first().map(|port| &port["port"])}),
    };
    json!({
        "path": get_str(template, &["path"]).unwrap_or("/"),
        "pathType": get_str(template, &["pathType"]).unwrap_or("Prefix"),
        "backend": {"service": {"name": app.meta.name, "port": port}},
    })
}

fn host_of(url: &str) -> &str {
    let without_scheme = url.split_once("://").map_or(url, |(_scheme, rest)| rest);
    without_scheme.split([':', '/', '?', '#']).next().unwrap_or_default()
}

/// Each once, the main one first.
fn hosts(given: &Hosts) -> Vec<String> {
    let mut names = vec![host_of(&given.hostname)];
    names.extend(given.additional_hostnames.iter().map(String::as_str));
    let mut hosts = Vec::new();
    for name in names {
        let host = name.to_lowercase();
        if !host.is_empty() && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    hosts
}

fn annotations(networking: &Networking, class: &str) -> Labels {
    let mut annotations = Labels::new();
    if class == "nginx" {
        annotations.insert("nginx.ingress.kubernetes.io/proxy-body-size".into(), "0".into());
    }
    annotations.extend(networking.annotations.clone());
    if let Some(cert_manager) = &networking.tls.cert_manager {
        if !cert_manager.cluster_issuer.is_empty() {
            annotations.insert(
                "cert-manager.io/cluster-issuer".into(),
                cert_manager.cluster_issuer.clone(),
            );
        }
        if !cert_manager.issuer.is_empty() {
            annotations.insert("cert-manager.io/issuer".into(), cert_manager.issuer.clone());
        }
    }
    annotations
}

fn spec(networking: &Networking, class: &str, hosts: &[String], paths: &[Value]) -> Value {
    let rule = |host| json!({"host": host, "http": {"paths": paths}});
    let rules: Vec<Value> = hosts.iter().map(rule).collect();
    let mut spec = json!({"rules": rules});
    if !class.is_empty() {
        spec["ingressClassName"] = class.into();
    }
    let secret = &networking.tls.secret_name;
    if !secret.is_empty() {
        spec["tls"] = json!([{"secretName": secret, "hosts": hosts}]);
    }
    spec
}

/// A unit goes by its installation's uid, so that it prunes only what that one owns.
fn unit_of_install(install: &Item<Install>) -> Option<Unit> {
    Some(Unit::object(&install.meta.namespace, &install.meta.uid))
}

fn unit_of_ingress(ingress: &Meta) -> Option<Unit> {
    let uid = Install::owning(ingress)?;
    Some(Unit::object(&ingress.namespace, uid))
}

impl Reconciler for WandbIngress {
    fn declare(&self) -> Declaration {
        let selector = format!("{MANAGED_BY}={OPERATOR},{INSTANCE}");
        Declaration::default()
            .reads(Input::mapped_to(unit_of_install))
            .reads(Input::of::<App>())
            .makes(Output::new(&INGRESSES, unit_of_ingress).unmarked(&selector))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let namespace = &unit.namespace;
        let uid = &unit.name;
        let Some(install) = Install::live(namespace, uid, cx)? else {
            plan.keep_the_rest();
            return Ok(());
        };
        let Some(settings) = install.networking.ingress() else {
            return Ok(());
        };
        if settings.is_external(&install.meta) {
            return Ok(());
        }

        let mut paths = Vec::new();
        for app in cx.indexed::<App>(uid, Some(namespace))? {
            paths.extend(self.paths(app));
        }
        for app in cx.partition::<App>(Some(namespace))?.unreadable {
            // An apply would take this app's paths away.
            plan.warn_unreadable(app, "the Ingress stays as it is");
            plan.only_create();
        }
        let name = if settings.name.is_empty() {
            &install.meta.name
        } else {
            &settings.name
        };
        let hosts = hosts(&install.wandb);
        if paths.is_empty() || hosts.is_empty() {
            plan.keep(INGRESSES, namespace, name);
            return Ok(());
        }

        let class = &settings.ingress_class_name;
        let spec = spec(&install.networking, class, &hosts, &paths);
        let ingress = Derived::new(INGRESSES, namespace, name, json!({"spec": spec}))
            .labels([(MANAGED_BY, OPERATOR), (INSTANCE, &install.meta.name)])
            .annotations(annotations(&install.networking, class))
            .exclusive(&["spec", "tls"]);
        plan.want(ingress.attached_to(install.reference()));
        Ok(())
    }
}
