//! A write that can change what workloads cost, and the workloads that it affects.

use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::gpu::llmkube::{Model, Service};
use crate::gpu::{Demand, Isvc, Kind, LlmConfig, LlmService, LocalRuntime, Tariff, Workload, dependents};
use crate::object::DecodeError;
use crate::resource::Key;
use crate::store::{Projection, Reader, Source, Store, Undecided};
use crate::text::Quoted;
use crate::violation::Violation;

/// How to tell from a view that a write is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stamp {
    /// A create, with the uid that the object will have.
    Uid(String),
    /// An update, with the version that it replaces.
    Base(u64),
}

/// One attempt to write one object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    /// The object's resource, as `plural.group`.
    pub resource: String,
    /// The object.
    pub object: Key,
    /// Which attempt it is.
    pub stamp: Stamp,
}

/// A workload before and after a change.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Affected {
    pub kind: Kind,
    pub name: String,
    pub old: Demand,
    pub new: Demand,
}

impl Affected {
    /// Whether its GPUs or its VRAM rise.
    pub fn grows(&self) -> bool {
        self.new.charge.exceeds(self.old.charge)
    }

    /// Whether no quota could object, whatever it says.
    pub fn only_shrinks(&self) -> bool {
        let (old, new) = (&self.old, &self.new);
        !self.grows()
            && new.charge.unsized_gpus <= old.charge.unsized_gpus
            && new.priority >= old.priority
            && new.unbounded.iter().all(|component| old.unbounded.contains(component))
    }
}

/// A write to a workload, or to something that workloads refer to.
#[derive(Debug)]
pub struct Change {
    /// The written object.
    pub key: Key,
    /// Its source.
    pub source: Source,
    /// Which attempt this is.
    pub stamp: Stamp,
    subject: Subject,
    defer_to_kueue: bool,
}

#[derive(Debug)]
enum Subject {
    Service(Edit<Service>),
    Isvc(Edit<Isvc>),
    Llm(Edit<LlmService>),
    Scale { old: u64, new: u64 },
    Model(Edit<Model>),
    Runtime(Edit<LocalRuntime>),
    Config(Edit<LlmConfig>),
}

#[derive(Debug)]
struct Edit<T> {
    old: Option<T>,
    new: T,
}

type Read = Result<Option<(Source, Subject)>, DecodeError>;

/// Reads a write to `T`, unless the request is for another resource or changes nothing that counts.
fn edit<T: Projection + PartialEq>(cx: &Context, subject: fn(Edit<T>) -> Subject) -> Read {
    if !cx.is(T::RESOURCE) {
        return Ok(None);
    }
    let (old, new) = (cx.old.and_then(|old| T::project(old).ok()), T::project(cx.object)?);
    Ok((old.as_ref() != Some(&new)).then(|| (Source::of::<T>(), subject(Edit { old, new }))))
}

fn scale_up(cx: &Context) -> Read {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Scale {
        replicas: i64,
    }

    let replicas = |scale: Scale| u64::try_from(scale.replicas).unwrap_or(0);
    let (old, new) = (cx.old_spec().map_or(0, replicas), replicas(cx.object.spec()?));
    Ok((new > old).then(|| (Source::of::<Service>(), Subject::Scale { old, new })))
}

impl Change {
    /// Reads a request. `None` means that no charge can rise by it.
    pub fn read(cx: &Context, defer_to_kueue: bool) -> Result<Option<Self>, DecodeError> {
        let found = if cx.request.sub_resource == "scale" {
            scale_up(cx)?
        } else {
            (edit(cx, Subject::Service)?.or(edit(cx, Subject::Isvc)?).or(edit(cx, Subject::Llm)?)).or(edit(
                cx,
                Subject::Model,
            )?
            .or(edit(cx, Subject::Runtime)?)
            .or(edit(cx, Subject::Config)?))
        };
        let stamp = match cx.old {
            Some(old) => Stamp::Base(old.meta.version()),
            None => Stamp::Uid(cx.object.meta.uid.clone()),
        };
        Ok(found.map(|(source, subject)| Self { key: cx.key(), source, stamp, subject, defer_to_kueue }))
    }

    /// The write, as the ledger records it.
    pub fn write(&self) -> Write {
        Write { resource: self.source.resource.to_string(), object: self.key.clone(), stamp: self.stamp.clone() }
    }

    /// The field that a denial points at.
    pub fn path(&self) -> &'static str {
        match self.subject {
            Subject::Scale { .. } => "spec.replicas",
            Subject::Model(_) => "spec.hardware.gpu",
            _ => "spec",
        }
    }

    /// Makes sure that the view shows the object that the write replaces.
    pub fn reach_base(&self, read: Reader) -> Result<(), Undecided> {
        match self.stamp {
            Stamp::Base(version) => read.reach(self.source, version),
            Stamp::Uid(_) => Ok(()),
        }
    }

    /// The workloads that it affects. All are in its own namespace.
    pub fn affected(&self, store: &Store, tariff: &Tariff, read: Reader) -> Result<Vec<Affected>, Undecided> {
        let by = Assessor { change: self, store, tariff, read };
        let changed = |mut all: Vec<Affected>| {
            all.retain(|workload| workload.old.charge != workload.new.charge);
            all
        };
        let mut affected = match &self.subject {
            Subject::Service(edit) => by.itself(edit)?,
            Subject::Isvc(edit) => by.itself(edit)?,
            Subject::Llm(edit) => by.itself(edit)?,
            Subject::Scale { old, new } => by.scaled(*old, *new)?,
            Subject::Runtime(edit) => changed(by.dependents::<Isvc, _>(edit)?),
            Subject::Config(edit) => changed(by.dependents::<LlmService, _>(edit)?),
            Subject::Model(edit) => {
                let mut services = by.dependents::<Service, _>(edit)?;
                if edit.old.is_none() {
                    // They could not start without their Model.
                    services.iter_mut().for_each(|service| service.old.charge = Default::default());
                }
                services
            }
        };
        if self.defer_to_kueue {
            affected.retain(|workload| !workload.new.queued);
            affected.iter_mut().filter(|w| w.old.queued).for_each(|workload| workload.old = Demand::default());
        }
        Ok(affected)
    }
}

struct Assessor<'a> {
    change: &'a Change,
    store: &'a Store,
    tariff: &'a Tariff,
    read: Reader<'a>,
}

impl Assessor<'_> {
    fn itself<W: Workload>(&self, edit: &Edit<W>) -> Result<Vec<Affected>, Undecided> {
        let Key { namespace, name } = &self.change.key;
        let demand = |workload: &W| workload.demand(namespace, self.tariff, self.read);
        let old = edit.old.as_ref().map(demand).transpose()?.unwrap_or_default();
        Ok(vec![Affected { kind: W::KIND, name: name.clone(), old, new: demand(&edit.new)? }])
    }

    fn scaled(&self, old: u64, new: u64) -> Result<Vec<Affected>, Undecided> {
        // A Scale has no template, and an outdated one might have no GPUs.
        self.change.reach_base(self.read)?;
        let Key { namespace, name } = &self.change.key;
        let stored = self.read.get::<Service>(namespace, name)?.ok_or_else(|| {
            let message = format!("service {} is not known, so its GPUs cannot be counted; try again", Quoted(name));
            Undecided::Failed(Violation::new("unknown-service", self.change.path(), message))
        })?;
        let with = |replicas| {
            let mut service = stored.clone();
            service.replicas = replicas;
            service
        };
        self.itself(&Edit { old: Some(with(old)), new: with(new) })
    }

    fn dependents<W: Workload, T: Projection>(&self, edit: &Edit<T>) -> Result<Vec<Affected>, Undecided> {
        self.read.table(W::KIND.source())?;
        let key = &self.change.key;
        // There may be thousands, so what else they refer to is not fetched.
        let stored = Reader::as_is(self.store);
        let mut affected = Vec::new();
        for Key { namespace, name } in dependents(self.store, W::KIND, &key.name, Some(&key.namespace)) {
            let Some(workload) = stored.get::<W>(&namespace, &name)? else { continue };
            let with = |object: Option<&T>| workload.demand(&namespace, self.tariff, stored.substituting(key, object));
            affected.push(Affected { kind: W::KIND, old: with(edit.old.as_ref())?, new: with(Some(&edit.new))?, name });
        }
        Ok(affected)
    }
}
