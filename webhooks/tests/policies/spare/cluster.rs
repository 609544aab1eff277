//! A simulated cluster with controllers, kubelets and the leader, each of which moves only when it is told to.

use std::collections::BTreeMap;

use admitd_core::k8s::resource::Key;
use admitd_quota::admit::waiting::Room;
use admitd_quota::preemption::{Plan, Survey};
use admitd_quota::usage::reservations::Reservations;
use admitd_quota::workload::preemptible::{DISRUPTION_TARGET, PREEMPTIBLE_LABEL, PREEMPTION_REASON, SUSPENDED};
use admitd_webhooks::engine::Engine;
use admitd_webhooks::view::View;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{NOW, Thing, engine, thing, view};

pub const STOPPING_TIME: SignedDuration = SignedDuration::from_secs(30);
pub const STARVATION: SignedDuration = SignedDuration::from_mins(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Job,
    Replicas,
    BarePod,
}

#[derive(Clone, Debug)]
pub struct Work {
    /// The namespace, and the name of its quota.
    pub team: String,
    pub name: String,
    pub kind: Kind,
    pub pods: u64,
    pub gpus_of_pod: u64,
    pub is_preemptible: bool,
    pub priority: &'static str,
    pub fits_a_node: bool,
}

pub struct Pod {
    pub work: Work,
    object: Thing,
    pub gone_at: Option<Timestamp>,
}

pub struct Cluster {
    engine: Engine,
    pub view: View,
    pub now: Timestamp,
    quotas: Vec<Thing>,
    /// The workloads by name, each with whether it is suspended.
    pub workloads: BTreeMap<String, (Work, bool)>,
    pub pods: BTreeMap<String, Pod>,
    pods_made: u64,
    /// The name of each workload that was preempted, in order.
    pub preempted: Vec<String>,
    /// False leaves out the rule that no preemptible work starts in the room of a regular Pod that waits.
    pub keeps_freed_room: bool,
}

impl Work {
    pub fn job(team: &str, name: &str, pods: u64, gpus_of_pod: u64) -> Self {
        Self {
            team: team.into(),
            name: name.into(),
            kind: Kind::Job,
            pods,
            gpus_of_pod,
            is_preemptible: false,
            priority: "normal",
            fits_a_node: true,
        }
    }

    pub fn preemptible(self) -> Self {
        Self {
            is_preemptible: true,
            ..self
        }
    }

    pub fn gpus(&self) -> u64 {
        self.pods * self.gpus_of_pod
    }

    fn shorthand(&self) -> &str {
        match self.kind {
            Kind::Job => "job",
            Kind::Replicas => "replica-set",
            Kind::BarePod => "pod",
        }
    }

    fn pod_spec(&self) -> Value {
        json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": self.gpus_of_pod}}}]})
    }

    fn object(&self, is_suspended: bool) -> Thing {
        let template = json!({"spec": self.pod_spec()});
        let spec = match self.kind {
            Kind::Job => json!({"parallelism": self.pods, "suspend": is_suspended, "template": template}),
            Kind::Replicas => json!({"replicas": self.pods, "template": template}),
            Kind::BarePod => self.pod_spec(),
        };
        let labels =
            json!({PREEMPTIBLE_LABEL: self.is_preemptible.then_some("true"), "admitd.dev/priority": self.priority});
        thing(json!({
            "is": format!("{} {}/{}", self.shorthand(), self.team, self.name), "labels": labels, "spec": spec,
            "annotations": {SUSPENDED: is_suspended.then_some("true")},
            "metadata": {"uid": format!("{} {}", self.shorthand(), self.name)},
        }))
    }
}

impl Pod {
    /// Whether the Pod has its GPUs, which it does until it is gone.
    pub fn runs(&self) -> bool {
        self.object.json["spec"]["schedulingGates"].is_null()
    }
}

impl Cluster {
    /// Each quota covers the namespace of its own name.
    pub fn new(quotas: &[(&str, Value)]) -> Self {
        let engine = engine(json!({}));
        let mut cluster = Self {
            view: view(&engine, &[]),
            engine,
            now: NOW,
            quotas: Vec::new(),
            workloads: BTreeMap::new(),
            pods: BTreeMap::new(),
            pods_made: 0,
            preempted: Vec::new(),
            keeps_freed_room: true,
        };
        quotas
            .iter()
            .for_each(|(name, spec)| cluster.set_quota(name, spec.clone()));
        cluster
    }

    pub fn set_quota(&mut self, name: &str, mut spec: Value) {
        spec["namespaces"] = json!([name]);
        let quota = thing(json!({"is": format!("cluster-quota {name}"), "spec": spec}));
        put(&mut self.view, &quota);
        self.quotas.push(quota);
    }

    /// The object as it is stored, or the reasons of its denial.
    fn admit(&self, view: &View, object: &Thing, old: Option<&Thing>) -> Result<Thing, Vec<&'static str>> {
        let review = object.review(old.map(|old| &old.json), &Value::Null);
        let admitted = self.engine.admit(review, view, self.now).unwrap();
        match admitted.verdict.allowed() {
            true => Ok(Thing {
                json: admitted.object,
                ..object.clone()
            }),
            false => Err(admitted
                .verdict
                .findings
                .iter()
                .map(|finding| finding.violation.reason)
                .collect()),
        }
    }

    /// Whether `work` would be admitted if there were no preemptible work at all.
    pub fn admits_without_borrowers(&self, work: &Work) -> bool {
        let workloads = self
            .workloads
            .values()
            .filter(|(own, _)| !own.is_preemptible)
            .map(|(own, _)| own.object(false));
        let regular = self.pods.values().filter(|pod| !pod.work.is_preemptible);
        let pods = regular.map(|pod| {
            let mut object = pod.object.clone();
            if object.json["metadata"]["annotations"]["admitd.dev/awaits-preemption"].is_string() {
                object.json["spec"]["schedulingGates"].take();
            }
            object
        });
        let state: Vec<Thing> = self.quotas.iter().cloned().chain(workloads).chain(pods).collect();
        self.admit(&view(&self.engine, &state), &work.object(false), None)
            .is_ok()
    }

    pub fn apply(&mut self, work: &Work) -> Result<(), Vec<&'static str>> {
        if work.kind == Kind::BarePod {
            return self.create_pod(work, work.object(false));
        }
        let stored = self.admit(&self.view, &work.object(false), None)?;
        put(&mut self.view, &stored);
        self.workloads.insert(work.name.clone(), (work.clone(), false));
        Ok(())
    }

    pub fn delete(&mut self, name: &str) {
        self.stop_pods(|pod| pod.work.name == name);
        if let Some((work, _)) = self.workloads.remove(name) {
            remove(&mut self.view, &work.object(false));
            // The view drops a workload's Pods with it, but they take time to stop.
            for pod in self.pods.values().filter(|pod| pod.work.name == name) {
                put(&mut self.view, &pod.object);
            }
        }
    }

    /// Creates a bare Pod behind a gate that is not admitd's.
    pub fn apply_gated(&mut self, work: &Work) {
        let mut pod = work.object(false);
        pod.json["spec"]["schedulingGates"] = json!([{"name": "example.com/data"}]);
        self.create_pod(work, pod).unwrap();
    }

    fn create_pod(&mut self, work: &Work, pod: Thing) -> Result<(), Vec<&'static str>> {
        let mut object = self.admit(&self.view, &pod, None)?;
        object.json["metadata"]["creationTimestamp"] = self.now.to_string().into();
        schedule(work, &mut object);
        put(&mut self.view, &object);
        let name = object.json["metadata"]["name"].as_str().unwrap().into();
        self.pods.insert(
            name,
            Pod {
                work: work.clone(),
                object,
                gone_at: None,
            },
        );
        Ok(())
    }

    pub fn stop_pods(&mut self, is_stopped: impl Fn(&Pod) -> bool) {
        for pod in self
            .pods
            .values_mut()
            .filter(|pod| pod.gone_at.is_none() && is_stopped(pod))
        {
            let gone_at = if pod.runs() { self.now + STOPPING_TIME } else { self.now };
            pod.gone_at = Some(gone_at);
            pod.object.json["metadata"]["deletionTimestamp"] = gone_at.to_string().into();
            put(&mut self.view, &pod.object);
        }
        self.pass_time(SignedDuration::ZERO);
    }

    pub fn pass_time(&mut self, duration: SignedDuration) {
        self.now += duration;
        let now = self.now;
        for (_, pod) in self
            .pods
            .extract_if(.., |_, pod| pod.gone_at.is_some_and(|time| time <= now))
        {
            remove(&mut self.view, &pod.object);
        }
        self.view.pass_time(now);
    }

    /// Each controller that lacks Pods makes up to `most`.
    pub fn run_controllers(&mut self, most: u64) {
        let mut lacking: BTreeMap<&str, u64> = self
            .workloads
            .values()
            .filter(|(_, is_suspended)| !is_suspended)
            .map(|(work, _)| (&*work.name, work.pods))
            .collect();
        for pod in self.pods.values().filter(|pod| pod.gone_at.is_none()) {
            lacking.entry(&pod.work.name).and_modify(|count| *count -= 1);
        }
        let lacking = lacking.into_iter().filter(|(_, count)| *count > 0);
        let lacking: Vec<_> = lacking
            .map(|(name, count)| (self.workloads[name].0.clone(), count.min(most)))
            .collect();
        for (work, count) in lacking {
            for _ in 0..count {
                self.pods_made += 1;
                let is = format!("pod {}/{}-{:06}", work.team, work.name, self.pods_made);
                let owner = format!("{} {}", work.shorthand(), work.name);
                // A controller that is denied tries again.
                let _ = self.create_pod(
                    &work,
                    thing(json!({"is": is, "uid": true, "owner": owner, "spec": work.pod_spec()})),
                );
            }
        }
    }

    fn regular_pods_with_room(&self, room: Room) -> Vec<Key> {
        let view = self.view.usage_view().unwrap();
        let mut places: Vec<_> = view
            .usage
            .waiting()
            .values()
            .flat_map(|waiting| &waiting.places)
            .collect();
        places.sort();
        let (mut started, mut pods) = (Reservations::default(), Vec::new());
        for place in places {
            let turn = view.take_turn(place, usize::MAX, room, &mut started);
            pods.extend(turn.starting.iter().map(|name| Key::new(&place.namespace, name)));
        }
        pods
    }

    pub fn remove_gates(&mut self, pods: &[Key]) {
        for Key { name, .. } in pods {
            let mut ungated = self.pods[name].object.clone();
            ungated.json["spec"]["schedulingGates"].take();
            if self.admit(&self.view, &ungated, Some(&self.pods[name].object)).is_ok() {
                schedule(&self.pods[name].work, &mut ungated);
                put(&mut self.view, &ungated);
                self.pods.get_mut(name).unwrap().object = ungated;
            }
        }
    }

    /// One pass of `gpu-quota-gates`.
    pub fn start_regular_pods(&mut self) {
        self.remove_gates(&self.regular_pods_with_room(Room::Now));
    }

    pub fn plan(&self) -> Plan {
        let view = self.view.usage_view().unwrap();
        let plan_for = |due: &[Key]| {
            let mut survey = Survey::new(view, due);
            for namespace in Survey::namespaces(view) {
                survey.add_namespace(view, &namespace, true, &|_| false);
            }
            survey.decide(STARVATION)
        };
        let mut plan = plan_for(&self.regular_pods_with_room(Room::AfterPreemption));
        if !self.keeps_freed_room {
            plan.starts = plan_for(&[]).starts;
        }
        plan
    }

    /// The rest of one pass of `gpu-preemption`.
    pub fn carry_out(&mut self, plan: Plan) {
        self.remove_gates(&plan.starts);
        for victim in plan.victims {
            let name = victim.workload.name.to_string();
            let condition = json!({"type": DISRUPTION_TARGET, "status": "True", "reason": PREEMPTION_REASON});
            for pod in &victim.pods {
                self.pods.get_mut(&**pod).unwrap().object.json["status"] = json!({"conditions": [condition]});
            }
            self.stop_pods(|pod| pod.object.json["status"].is_object() || (victim.is_all && pod.work.name == name));
            if victim.is_all {
                self.set_suspended(&name, true);
            }
            self.preempted.push(name);
        }
        for (_, workload) in plan.to_resume {
            self.set_suspended(&workload.name, false);
        }
    }

    fn set_suspended(&mut self, name: &str, is_suspended: bool) {
        let (work, was_suspended) = &self.workloads[name];
        let stored = self.admit(
            &self.view,
            &work.object(is_suspended),
            Some(&work.object(*was_suspended)),
        );
        put(&mut self.view, &stored.unwrap());
        self.workloads.get_mut(name).unwrap().1 = is_suspended;
    }

    /// Everyone moves once, and preemptible work gets the first chance at any room.
    pub fn step(&mut self) {
        self.run_controllers(u64::MAX);
        self.carry_out(self.plan());
        self.run_controllers(u64::MAX);
        self.carry_out(self.plan());
        self.start_regular_pods();
    }

    /// The GPUs of the Pods that run, by the simulation's own count.
    pub fn running(&self, is_counted: impl Fn(&Pod) -> bool) -> u64 {
        let pods = self.pods.values().filter(|pod| pod.runs() && is_counted(pod));
        pods.map(|pod| pod.work.gpus_of_pod).sum()
    }
}

fn schedule(work: &Work, pod: &mut Thing) {
    if work.fits_a_node && pod.json["spec"]["schedulingGates"].is_null() {
        pod.json["spec"]["nodeName"] = "node".into();
    }
}

fn put(view: &mut View, object: &Thing) {
    view.insert(object.group, object.kind, &object.json.to_string())
        .unwrap();
}

fn remove(view: &mut View, object: &Thing) {
    let [namespace, name] = ["namespace", "name"].map(|field| object.json["metadata"][field].as_str().unwrap());
    view.remove(object.group, object.kind, &Key::new(namespace, name));
}
