//! Which preemptible work stops, and which starts. The leader does what is decided here.
//!
//! ```text
//! the view ──▶ survey ──▶ victims ──▶ starts ──▶ plan
//!              (a copy)   (on the copy, while reviews go on)
//! ```

mod plan;
mod pool;
mod starts;
mod survey;
mod victims;
mod work;

use jiff::SignedDuration;

pub use self::plan::{Cause, Plan, Victim};
pub use self::survey::Survey;

impl Survey {
    /// No work is passed that has waited for longer than `starvation`.
    pub fn decide(mut self, starvation: SignedDuration) -> Plan {
        let mut plan = std::mem::take(&mut self.plan);
        let chosen = victims::choose(&self);
        starts::choose(&self, &chosen, starvation, &mut plan);
        for (index, cause) in chosen {
            let running = &self.running[index];
            let workload = &self.workloads[running.workload];
            plan.victims.push(Victim {
                namespace: workload.namespace.clone(),
                workload: workload.id.clone(),
                pods: running.pods.clone(),
                is_all: workload.starts_whole && !workload.has_regular_pods,
                cause,
            });
        }
        plan
    }
}
