//! Which requests a policy wants to see.
//!
//! The engine matches requests against hooks, and the webhook registration is derived from them.

use super::review::{Operation, Request};
use crate::k8s::names::Pattern;
use crate::k8s::resource::{Resource, ResourceName};
use crate::k8s::selector::Selector;

/// The two rounds of admission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Policies may patch the object.
    Mutate,
    /// Policies see the object as it would be stored.
    Validate,
}

impl Phase {
    /// The first segment of its URL path.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

/// Which objects of a resource a hook is for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Only in these namespaces; in all if empty.
    pub namespaces: Vec<Pattern>,
    /// Never in these namespaces.
    pub exempt_namespaces: Vec<String>,
    /// Only in namespaces with these labels.
    pub namespace_selector: Selector,
    /// Only if the new or the old object has these labels.
    pub object_selector: Selector,
    /// CEL for the API server, which calls us only if all of it is true. It saves calls and
    /// limits the harm of an outage; the policy must be right without it.
    pub conditions: Vec<String>,
}

/// One resource that a policy guards in one phase.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// When it runs.
    pub phase: Phase,
    /// What it guards.
    pub resource: ResourceName,
    /// The details of that resource, for a built-in policy.
    pub known: Option<Resource>,
    /// The subresource; empty for the object itself.
    pub subresource: &'static str,
    /// The operations that it sees.
    pub operations: Vec<Operation>,
    /// The objects that it sees.
    pub scope: Scope,
    /// Whether requests pass when admitd cannot be reached.
    pub fail_open: bool,
    /// Whether admitting can write to the ledger.
    pub reserves: bool,
    /// Whether it only tells early what the hook on Pods enforces later, and so must hold up no write for long.
    pub is_early_check: bool,
    /// The name of a webhook entry for this hook alone, which follows the policy's id.
    pub own_entry: Option<&'static str>,
    /// Whether it also sees updates that only take finalizers off an object that is being deleted.
    pub guards_finalizers: bool,
}

impl Hook {
    /// A condition for updates: the labels or the annotations change.
    pub const METADATA_CHANGES: &str = "object.metadata.?labels != oldObject.metadata.?labels \
        || object.metadata.?annotations != oldObject.metadata.?annotations";

    /// A hook on CREATE and UPDATE of any resource.
    pub fn on(phase: Phase, resource: ResourceName) -> Self {
        Self {
            phase,
            resource,
            known: None,
            subresource: "",
            operations: vec![Operation::Create, Operation::Update],
            scope: Scope::default(),
            fail_open: false,
            reserves: false,
            is_early_check: false,
            own_entry: None,
            guards_finalizers: false,
        }
    }

    /// Validates CREATE and UPDATE of `resource`.
    pub fn validate(resource: Resource) -> Self {
        Self {
            known: Some(resource),
            ..Self::on(Phase::Validate, resource.name())
        }
    }

    /// Mutates CREATE and UPDATE of `resource`.
    pub fn mutate(resource: Resource) -> Self {
        Self {
            phase: Phase::Mutate,
            ..Self::validate(resource)
        }
    }

    /// Sees only `operation`.
    pub fn only(mut self, operation: Operation) -> Self {
        self.operations = vec![operation];
        self
    }

    /// Sees updates of `subresource` instead of writes to the object.
    pub fn subresource(mut self, subresource: &'static str) -> Self {
        self.subresource = subresource;
        self.only(Operation::Update)
    }

    /// Sees only objects with these labels.
    pub fn selecting(mut self, selector: Selector) -> Self {
        self.scope.object_selector = selector;
        self
    }

    /// Adds one of [`Scope::conditions`].
    pub fn when(mut self, condition: impl Into<String>) -> Self {
        self.scope.conditions.push(condition.into());
        self
    }

    /// Lets requests pass while admitd is down.
    pub fn fail_open(mut self) -> Self {
        self.fail_open = true;
        self
    }

    /// Makes it an [early check](Self::is_early_check), which fails open.
    pub fn early_check(mut self) -> Self {
        self.is_early_check = true;
        self.fail_open()
    }

    /// Gives it an [entry of its own](Self::own_entry), with its own conditions and failure policy.
    pub fn in_entry(mut self, name: &'static str) -> Self {
        self.own_entry = Some(name);
        self
    }

    /// Declares that admitting can write to the ledger.
    pub fn reserving(mut self) -> Self {
        self.reserves = true;
        self
    }

    /// Whether it is a built-in policy's, on a custom resource that admitd guards in place of its operator.
    pub fn is_on_known_custom_resource(&self) -> bool {
        self.known.is_some_and(|resource| resource.custom) && !self.is_early_check
    }

    /// Whether `request` is for this resource, subresource and operation.
    pub fn takes(&self, request: &Request) -> bool {
        self.resource.plural == request.resource.resource
            && self.resource.group == request.resource.group
            && self.subresource == request.sub_resource
            && self.operations.contains(&request.operation)
    }
}
