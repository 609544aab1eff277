//! The module paths of release 0.1.

pub use crate::admission::{hook, patch, review, violation};
#[doc(inline)]
pub use crate::engine::verdict;
pub use crate::k8s::{json, names, object, quantity, resource, selector, text};
#[doc(inline)]
pub use crate::policy::{rules as rule, settings};

/// Kubernetes' own resources, as far as several policies share them.
pub mod core {
    pub use crate::k8s::core::{CONFIG_MAPS, Condition, LAST_APPLIED, NAME_LABEL, PODS, SECRETS};
    pub use crate::view::Namespace;
}

/// llm-d's Fast Model Actuation.
pub mod fma {
    pub use crate::apis::llmd::{
        CONFIG_LABEL, CONFIGS, Declared, PORT_ANNOTATIONS, PREFIX, effective_ports, port_annotation_faults, port_list,
    };
    pub use crate::policy::builtin::llmd::pool::{Member, Pool};
}

/// What workloads cost, and what each quota's namespaces cost together.
pub mod gpu {
    pub use crate::policy::builtin::kserve::charge::isvc::Isvc;
    pub use crate::policy::builtin::kserve::charge::llmisvc::{LlmConfig, LlmService};
    pub use crate::policy::builtin::kserve::charge::runtime::{ClusterRuntime, LocalRuntime};
    pub use crate::policy::builtin::llmkube::service as llmkube;
    pub use crate::quota::budget::Budget;
    pub use crate::quota::charge::PRIORITY_LABEL;
    pub use crate::quota::charge::{Charge, Priority, Total};
    pub use crate::quota::first_release::Demand;
    pub use crate::quota::gpu_quota::{Quota, QuotaSpec, QuotaStatus};
    pub use crate::quota::usage::Usage;
    pub use crate::released::adapters::Workload;
    pub use crate::view::contents::{Kind, Tariff};
}

/// KServe's and Open Data Hub's resources.
pub mod kserve {
    pub use crate::apis::kserve::{
        BaseRef, CLUSTER_RUNTIMES, GRAPHS, ISVC_LABEL, ISVCS, LLM_CONFIGS, LLMS, MODEL_CONTAINER, MODEL_KEYS,
        QUEUE_LABEL, RUNTIMES, STOP, WORKER_CONTAINER, llm_layers, predictor_service,
    };
    pub use crate::policy::builtin::kserve::platform::Platform;
}

/// The built-in policies.
pub mod policies {
    pub use crate::policy::builtin::discovery::{cluster_import, discovery_config};
    pub use crate::policy::builtin::kserve::{
        connections, hardware_profile, inference_graph, isvc_canary, isvc_name, nim_account, protected_namespaces,
        ray_tls,
    };
    pub use crate::policy::builtin::llmd::{fma_managed_fields, inference_server_config, port_discovery};
    pub use crate::policy::builtin::llmkube::gpu_sharing;
    pub use crate::policy::builtin::quota::{gpu_quota, gpu_quota_spec};
    pub use crate::policy::builtin::wandb::wandb_networking;
    pub use crate::policy::builtin::{ALL, Builtin, Listing};
}

/// Tables of small typed projections.
pub mod store {
    pub use crate::view::{
        Answers, Feed, Health, Need, Projection, Reader, Row, Source, Store, Table, Undecided, Update,
    };
}
