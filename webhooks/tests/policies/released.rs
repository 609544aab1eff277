//! What programs that were written against release 0.1 rely on.

use admitd_webhooks::gpu::{Kind, Tariff};
use admitd_webhooks::resource::Key;
use admitd_webhooks::view::{Contents, View};
use serde_json::json;

use crate::harness::thing;

/// This compiles only while every path of that release leads somewhere.
#[allow(unused_imports)]
mod paths {
    use admitd_webhooks::config::{Config as _, Configured as _, Exception as _};
    use admitd_webhooks::core::{
        CONFIG_MAPS as _, Condition as _, LAST_APPLIED as _, NAME_LABEL as _, Namespace as _, PODS as _, SECRETS as _,
    };
    use admitd_webhooks::engine::{Engine as _, Entry as _, EntryRule as _, Route as _, Surroundings as _};
    use admitd_webhooks::fma::{
        CONFIG_LABEL as _, CONFIGS as _, Declared as _, Member as _, PORT_ANNOTATIONS as _, PREFIX as _, Pool as _,
        effective_ports as _, port_annotation_faults as _, port_list as _,
    };
    use admitd_webhooks::gpu::llmkube::{Model as _, Service as _, Sharing as _, SharingMode as _};
    use admitd_webhooks::gpu::{
        Budget as _, Charge as _, ClusterRuntime as _, Demand as _, Isvc as _, Kind as _, LlmConfig as _,
        LlmService as _, LocalRuntime as _, PRIORITY_LABEL as _, Priority as _, Quota as _, QuotaSpec as _,
        QuotaStatus as _, Tariff as _, Total as _, Usage as _, Workload as _,
    };
    use admitd_webhooks::hook::{Hook as _, Phase as _, Scope as _};
    use admitd_webhooks::json::{
        child_path as _, drop_nulls as _, get as _, get_mut as _, get_str as _, join_path as _, path_steps as _,
        push as _, remove as _, slot as _, structure as _,
    };
    use admitd_webhooks::kserve::{
        BaseRef as _, CLUSTER_RUNTIMES as _, GRAPHS as _, ISVC_LABEL as _, ISVCS as _, LLM_CONFIGS as _, LLMS as _,
        MODEL_CONTAINER as _, MODEL_KEYS as _, Platform as _, QUEUE_LABEL as _, RUNTIMES as _, STOP as _,
        WORKER_CONTAINER as _, llm_layers as _, predictor_service as _,
    };
    use admitd_webhooks::names::{
        MAX_LABEL as _, Pattern as _, any_matches as _, has_dns_label_form as _, is_dns_label as _,
        is_dns_subdomain as _, is_label_key as _, is_label_value as _, port as _,
    };
    use admitd_webhooks::object::{
        DecodeError as _, Labels as _, Meta as _, Object as _, Owner as _, ROOT as _, decode_tree as _,
    };
    use admitd_webhooks::patch::between as _;
    use admitd_webhooks::policies::cluster_import::{
        ClusterImport as _, Credential as _, DETACHED as _, GROUP as _, Import as _, Managed as _, Spec as _,
        is_detached as _,
    };
    use admitd_webhooks::policies::connections::{ANNOTATION as _, Connections as _, Protocol as _, account_name as _};
    use admitd_webhooks::policies::discovery_config::{
        CONFIGS as _, DiscoveryConfig as _, Filters as _, NAME as _, Spec as _,
    };
    use admitd_webhooks::policies::fma_managed_fields::FmaManagedFields as _;
    use admitd_webhooks::policies::gpu_quota::GpuQuota as _;
    use admitd_webhooks::policies::gpu_quota_spec::GpuQuotaSpec as _;
    use admitd_webhooks::policies::gpu_sharing::GpuSharing as _;
    use admitd_webhooks::policies::hardware_profile::HardwareProfile as _;
    use admitd_webhooks::policies::inference_graph::InferenceGraph as _;
    use admitd_webhooks::policies::inference_server_config::InferenceServerConfig as _;
    use admitd_webhooks::policies::isvc_canary::{IsvcCanary as _, MAX_CANARIES as _};
    use admitd_webhooks::policies::isvc_name::IsvcName as _;
    use admitd_webhooks::policies::nim_account::{ACCOUNTS as _, NimAccount as _, go_duration as _};
    use admitd_webhooks::policies::port_discovery::PortDiscovery as _;
    use admitd_webhooks::policies::protected_namespaces::ProtectedNamespaces as _;
    use admitd_webhooks::policies::ray_tls::{PodSpec as _, RayTls as _, SECRET as _, selector as _};
    use admitd_webhooks::policies::wandb_networking::{
        CertManager as _, INSTALLS as _, Ingress as _, Networking as _, Tls as _, WandbNetworking as _,
    };
    use admitd_webhooks::policies::{ALL as _, Builtin as _, Listing as _};
    use admitd_webhooks::policy::{Context as _, Declaration as _, Mode as _, Policy as _, Report as _};
    use admitd_webhooks::quantity::Quantity as _;
    use admitd_webhooks::quota::ledger::{
        Entry as _, FORMAT as _, Ledger as _, NAMESPACE_ENTRIES as _, Outcome as _, Reserved as _, Step as _,
        Unreadable as _,
    };
    use admitd_webhooks::quota::{
        Affected as _, Change as _, Claim as _, Reservations as _, Stamp as _, Write as _, judge as _,
    };
    use admitd_webhooks::resource::{Key as _, Resource as _, ResourceName as _};
    use admitd_webhooks::review::{
        BadReview as _, GroupVersionKind as _, GroupVersionResource as _, MAX_DEPTH as _, Operation as _, Request as _,
        Review as _, Sent as _, UserInfo as _,
    };
    use admitd_webhooks::rule::{Rule as _, RuleSpec as _};
    use admitd_webhooks::selector::{Requirement as _, Selector as _};
    use admitd_webhooks::settings::{ConfigError as _, decode as _, schema_with as _, take as _};
    use admitd_webhooks::store::{
        Answers as _, Feed as _, Health as _, Need as _, Projection as _, Reader as _, Row as _, Source as _,
        Store as _, Table as _, Undecided as _, Update as _,
    };
    use admitd_webhooks::text::{Quoted as _, counted as _, listed as _, nearest as _, one_line as _};
    use admitd_webhooks::verdict::{Advice as _, Effect as _, Finding as _, Mutation as _, Verdict as _};
    use admitd_webhooks::view::{Contents as _, View as _};
    use admitd_webhooks::violation::Violation as _;
}

#[test]
fn a_view_can_still_be_made_from_a_tariff() {
    let tariff = Tariff {
        workloads: vec![Kind::LlmKube],
        vram_per_device_gib: 1,
        gpu_resource_names: Vec::new(),
        kserve_namespace: "kserve".into(),
        serverless_by_default: false,
    };
    let mut contents = Contents {
        sources: Vec::new(),
        tariff: None,
    };
    contents.extend([], Some(tariff.clone()));
    let mut view = View::offline(&contents);
    for object in [
        json!({"is": "quota", "spec": {"namespaceRef": "team", "gpuCount": 8}}),
        json!({"is": "service chat", "spec": {"replicas": 3, "resources": {"gpu": 1}}}),
    ] {
        let object = thing(object);
        view.insert(object.group, object.kind, &object.json.to_string())
            .unwrap();
    }

    let usage = view.usage().unwrap();
    let charge = usage.of_workload(Kind::LlmKube, "team", "chat");
    assert_eq!(charge.vram_bytes, 3 << 30);
    assert_eq!(
        usage.consumers(&Key::new("team", "x")),
        [(Kind::LlmKube, Key::new("team", "chat"), charge)]
    );
    assert_eq!(*usage.tariff(), tariff);
}
