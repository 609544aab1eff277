//! A queue of what is still to be written.

use std::collections::{HashSet, VecDeque};

/// Names in the order in which they came, each once. So one that keeps changing holds up no other.
#[derive(Default)]
pub(super) struct Backlog {
    order: VecDeque<String>,
    names: HashSet<String>,
}

impl Backlog {
    pub fn push(&mut self, name: &str) {
        if self.names.insert(name.into()) {
            self.order.push_back(name.into());
        }
    }

    pub fn pop(&mut self) -> Option<String> {
        let name = self.order.pop_front()?;
        self.names.remove(&name);
        Some(name)
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}
