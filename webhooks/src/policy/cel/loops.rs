//! The bound on the work of users' CEL: its loops count their turns, and stop when those run out.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, operators};

/// How many turns all loops of one evaluation may take together, and for how long.
pub const MAX_TURNS: u32 = 100_000;
pub const MAX_TIME: Duration = Duration::from_secs(1);
/// The function that counts a turn. No expression can spell its name.
pub const TURN: &str = "@turn";

/// What the loops of one evaluation have used.
pub struct Budget {
    turns: AtomicU32,
    start: Instant,
}

impl Budget {
    pub fn start() -> Self {
        Self {
            turns: AtomicU32::new(0),
            start: Instant::now(),
        }
    }

    /// Counts a turn, and returns whether the loop may take it.
    pub fn take_turn(&self) -> bool {
        let taken = self.turns.fetch_add(1, Ordering::Relaxed);
        self.allows(taken)
    }

    /// Whether a loop may have been stopped early.
    pub fn ran_out(&self) -> bool {
        let taken = self.turns.load(Ordering::Relaxed);
        taken > 0 && !self.allows(taken)
    }

    fn allows(&self, turns: u32) -> bool {
        turns <= MAX_TURNS && self.start.elapsed() <= MAX_TIME
    }
}

/// Makes every loop in `tree` call [`TURN`], and returns the names that no loop binds.
pub fn instrument(tree: &mut IdedExpr) -> Vec<String> {
    let mut walk = Walk::default();
    walk.visit(tree);
    walk.free
}

#[derive(Default)]
struct Walk {
    /// The variables of the loops around the current node.
    bound: Vec<String>,
    free: Vec<String>,
}

impl Walk {
    fn visit(&mut self, node: &mut IdedExpr) {
        match &mut node.expr {
            Expr::Ident(name) if !self.bound.contains(name) => self.free.push(name.clone()),
            Expr::Call(call) => {
                if let Some(target) = &mut call.target {
                    self.visit(target);
                }
                for argument in &mut call.args {
                    self.visit(argument);
                }
            }
            Expr::Select(select) => self.visit(&mut select.operand),
            Expr::List(list) => {
                for element in &mut list.elements {
                    self.visit(element);
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    self.visit_entry(&mut entry.expr);
                }
            }
            Expr::Comprehension(comprehension) => self.visit_loop(comprehension),
            _ => {}
        }
    }

    fn visit_entry(&mut self, entry: &mut EntryExpr) {
        match entry {
            EntryExpr::MapEntry(entry) => {
                self.visit(&mut entry.key);
                self.visit(&mut entry.value);
            }
            EntryExpr::StructField(field) => self.visit(&mut field.value),
        }
    }

    fn visit_loop(&mut self, comprehension: &mut ComprehensionExpr) {
        self.visit(&mut comprehension.iter_range);
        self.visit(&mut comprehension.accu_init);

        let outer = self.bound.len();
        self.bound.push(comprehension.iter_var.clone());
        self.bound.push(comprehension.accu_var.clone());
        self.bound.extend(comprehension.iter_var2.clone());
        self.visit(&mut comprehension.loop_step);
        self.visit(&mut comprehension.result);
        self.bound.truncate(outer);

        let condition = std::mem::take(&mut comprehension.loop_cond);
        comprehension.loop_cond = call(operators::LOGICAL_AND, vec![call(TURN, Vec::new()), condition]);
    }
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr {
        id: 0,
        expr: Expr::Call(CallExpr {
            func_name: function.into(),
            target: None,
            args,
        }),
    }
}
