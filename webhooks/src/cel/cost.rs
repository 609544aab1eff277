//! What an expression of an admission policy costs in the API server, which fails it beyond a limit.
//!
//! The count here is never below the API server's, so an expression that passes here passes there. Reading a name or a
//! field costs 1, and so do most calls. `text.matches(pattern)` costs a tenth of the text's length times a quarter of the
//! pattern's: 1,200,000 for a text of 200 KB and a pattern of 240 characters.
//!
//! [`instrument`] puts the counting into the expression itself, as calls that no expression can spell.

use std::cell::RefCell;
use std::collections::HashMap;

use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelInt, CelList, CelMap, CelString};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, IdedExpr};

use super::rewrite::{call, children, literal};

/// The API server's limit for one expression.
pub(super) const LIMIT: u64 = 1_000_000;
/// `@spend(n)` adds `n`, and is true.
pub(super) const SPEND: &str = "@spend";
/// `@measure(operand, slot)` notes the size of an operand, and is that operand.
pub(super) const MEASURE: &str = "@measure";
/// `@charge(result, slot, formula)` adds what a call with the operands in `slot` and the next one costs, and is its result.
pub(super) const CHARGE: &str = "@charge";

const LIST_COST: u64 = 10;
/// A map costs 30, and an `Object{}`, which is a map here, 40.
const MAP_COST: u64 = 40;
/// The length of the longest pattern among those of `format`.
const LONGEST_FORMAT: u64 = 1103;

#[derive(Clone, Copy, Default)]
struct Size {
    /// The bytes of a string, the entries of a list or a map, or else 1.
    length: u64,
    is_string: bool,
    is_list: bool,
}

/// The cost of a call, from the sizes of its first two operands and of its result.
type Formula = fn(Size, Size, Size) -> u64;

/// The calls whose cost goes by sizes. Walking a string costs a tenth of its length.
const FORMULAS: [(&str, Formula); 12] = [
    ("@matches find findAll", |text, pattern, _| {
        tenth(text.length + 1) * pattern.length.div_ceil(4)
    }),
    ("contains", |text, part, _| tenth(text.length) * tenth(part.length)),
    ("startsWith endsWith", |text, part, _| {
        tenth(text.length.max(part.length))
    }),
    ("_==_ _!=_ _<_ _<=_ _>_ _>=_", |left, right, _| {
        tenth(left.length.min(right.length))
    }),
    ("_+_", |left, right, _| {
        if left.is_string {
            tenth(left.length + right.length)
        } else {
            1
        }
    }),
    ("@in", |_, within, _| if within.is_list { within.length } else { 1 }),
    ("isSorted sum min max indexOf lastIndexOf", |all, _, _| {
        // An item may be a name of 253 characters.
        if all.is_list {
            all.length * 26
        } else {
            tenth(all.length)
        }
    }),
    ("sets.contains sets.intersects sets.equivalent", |one, other, _| {
        1 + 2 * one.length * other.length
    }),
    (
        "url lowerAscii upperAscii substring trim replace split ip isIP ip.isCanonical cidr isCIDR quantity isQuantity \
         semver isSemver bytes @format strings.quote jsonpatch.escapeKey",
        |text, _, _| tenth(2 * text.length),
    ),
    ("containsIP containsCIDR", |_, other, _| 7 + tenth(other.length)),
    ("join", |_, _, joined| tenth(2 * joined.length)),
    ("validate", |_, text, _| {
        tenth(text.length + 1) * LONGEST_FORMAT.div_ceil(4)
    }),
];

fn tenth(length: u64) -> u64 {
    length.div_ceil(10)
}

#[derive(Default)]
struct Tally {
    cost: u64,
    sizes: HashMap<u64, Size>,
}

thread_local! {
    /// The crate's functions are plain pointers, so they find the running evaluation here.
    static TALLY: RefCell<Option<Tally>> = const { RefCell::new(None) };
}

/// Runs the evaluation of an instrumented expression, and returns its cost too.
pub(super) fn counting<T>(evaluate: impl FnOnce() -> T) -> (T, u64) {
    // An expression may evaluate a variable, which has a limit of its own.
    let outer = TALLY.replace(Some(Tally::default()));
    let result = evaluate();
    (result, TALLY.replace(outer).map_or(0, |tally| tally.cost))
}

/// The cost so far, if an instrumented expression is being evaluated.
pub(super) fn so_far() -> Option<u64> {
    TALLY.with_borrow(|tally| tally.as_ref().map(|tally| tally.cost))
}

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
            Expr::Ident(name) => u64::from(name != super::rewrite::TURN),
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

pub(super) fn spend(cost: u64) {
    TALLY.with_borrow_mut(|tally| {
        tally
            .iter_mut()
            .for_each(|tally| tally.cost = tally.cost.saturating_add(cost))
    });
}

pub(super) fn measure<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let (operand, [slot]) = split(arguments)?;
    let size = size_of(operand.as_ref());
    TALLY.with_borrow_mut(|tally| tally.as_mut().map(|tally| tally.sizes.insert(slot, size)));
    Ok(operand)
}

pub(super) fn charge<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let (result, [slot, formula]) = split(arguments)?;
    let noted = |slot| {
        TALLY
            .with_borrow(|tally| tally.as_ref()?.sizes.get(&slot).copied())
            .unwrap_or_default()
    };
    let (_, formula) = FORMULAS[formula as usize];
    spend(formula(noted(slot), noted(slot + 1), size_of(result.as_ref())).max(1));
    Ok(result)
}

/// The first argument, and the numbers that [`instrument`] has put after it.
fn split<'b, 'v, const N: usize>(arguments: Vec<CowVal<'b, 'v>>) -> Result<(CowVal<'b, 'v>, [u64; N]), ExecutionError> {
    let mut arguments = arguments.into_iter();
    let first = arguments.next().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let mut next = || Some(arguments.next()?.downcast_ref::<CelInt>()?.inner().unsigned_abs());
    Ok((first, [(); N].map(|()| next().unwrap_or(0))))
}

fn size_of(value: &dyn Val) -> Size {
    let string = value.downcast_ref::<CelString>().map(|text| text.inner().len());
    let list = value.downcast_ref::<CelList>().map(|list| list.inner().len());
    let map = value.downcast_ref::<CelMap>().map(|map| map.inner().len());
    Size {
        length: string.or(list).or(map).unwrap_or(1) as u64,
        is_string: string.is_some(),
        is_list: list.is_some(),
    }
}
