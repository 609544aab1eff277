//! Puts the counting of an expression's [cost](super::cost) into the expression itself, as calls that no user can spell.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

use super::cost::{CHARGE, FORMULAS, LIST_COST, MAP_COST, MEASURE, SPEND};
use super::rewrite::{TURN, call, children, literal};

/// Makes a rewritten expression count its cost as it is evaluated.
pub(super) fn instrument(tree: &mut IdedExpr) {
    Instrumenter { slots: 0 }.count_when_reached(tree);
}

struct Instrumenter {
    slots: u64,
}

impl Instrumenter {
    /// Instruments a part that is evaluated only sometimes, or many times.
    fn count_when_reached(&mut self, node: &mut IdedExpr) {
        let cost = self.fixed_cost(node);
        spend_before(node, cost);
    }

    /// Instruments `node`, and returns the cost that every evaluation of it has.
    fn fixed_cost(&mut self, node: &mut IdedExpr) -> u64 {
        let own = match &mut node.expr {
            Expr::Call(own) => {
                let (cost, charge) = self.cost_of_call(own);
                if let Some(charge) = charge {
                    *node = call(CHARGE, [std::mem::take(node)].into_iter().chain(charge).collect());
                }
                return cost;
            }
            Expr::Comprehension(own) => {
                // The crate lets `all` and `exists` pass over errors only while the step keeps its form.
                let each_turn = self.fixed_cost(&mut own.loop_cond) + self.cost_of_step(&mut own.loop_step);
                spend_before(&mut own.loop_cond, each_turn);
                let once = [&mut own.iter_range, &mut own.accu_init, &mut own.result];
                return once.into_iter().map(|part| self.fixed_cost(part)).sum();
            }
            Expr::Ident(name) => u64::from(name != TURN),
            Expr::Select(select) => 1 + u64::from(!is_path(&select.operand)),
            // A list of constants is built once, when the policy is compiled.
            Expr::List(list) if list.elements.iter().all(|item| matches!(item.expr, Expr::Literal(_))) => 0,
            Expr::List(_) => LIST_COST,
            Expr::Map(_) => MAP_COST,
            _ => 0,
        };
        own + children(node)
            .into_iter()
            .map(|child| self.fixed_cost(child))
            .sum::<u64>()
    }

    /// Returns the fixed cost, and the further arguments of [`CHARGE`] if the call has a formula.
    fn cost_of_call(&mut self, own: &mut CallExpr) -> (u64, Option<[IdedExpr; 2]>) {
        let name = own.func_name.as_str();
        if let (operators::LOGICAL_AND | operators::LOGICAL_OR | operators::CONDITIONAL, [first, others @ ..]) =
            (name, &mut own.args[..])
        {
            others.iter_mut().for_each(|other| self.count_when_reached(other));
            return (self.fixed_cost(first), None);
        }
        let formula = FORMULAS
            .iter()
            .position(|(names, _)| names.split_whitespace().any(|own| own == name));
        let slot = self.slots;
        self.slots += 2;
        let mut cost = u64::from(formula.is_none());
        for (index, operand) in (0..).zip(own.target.as_deref_mut().into_iter().chain(&mut own.args)) {
            cost += self.fixed_cost(operand);
            if formula.is_some() && index < 2 {
                *operand = call(MEASURE, vec![std::mem::take(operand), number(slot + index)]);
            }
        }
        (cost, formula.map(|formula| [number(slot), number(formula as u64)]))
    }

    /// The crate builds a list in place only while the step keeps the form `condition ? list + [item] : list`, so such
    /// a step counts its cost inside itself.
    fn cost_of_step(&mut self, step: &mut IdedExpr) -> u64 {
        if let Expr::Call(choice) = &mut step.expr
            && let (operators::CONDITIONAL, [condition, appending, _]) =
                (choice.func_name.as_str(), &mut choice.args[..])
            && let Expr::Call(addition) = &mut appending.expr
            && let (operators::ADD, [_, added]) = (addition.func_name.as_str(), &mut addition.args[..])
            && let Expr::List(items) = &mut added.expr
            && let [item] = &mut items.elements[..]
        {
            let [of_condition, of_item] = [&mut *condition, &mut *item].map(|part| self.fixed_cost(part));
            spend_before(condition, of_condition + 1);
            spend_before(item, of_item + LIST_COST + 1);
            0
        } else {
            self.fixed_cost(step)
        }
    }
}

/// Whether it is a name with fields, to which the API server adds the next field in one step.
fn is_path(node: &IdedExpr) -> bool {
    matches!(node.expr, Expr::Ident(_) | Expr::Select(_))
}

fn number(number: u64) -> IdedExpr {
    literal(LiteralValue::Int(number.cast_signed().into()))
}

fn spend_before(node: &mut IdedExpr, cost: u64) {
    if cost > 0 {
        let branches = [call(SPEND, vec![number(cost)]), std::mem::take(node), number(0)];
        *node = call(operators::CONDITIONAL, branches.into());
    }
}
