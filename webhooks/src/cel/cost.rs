//! What an expression of an admission policy costs in the API server, which fails it beyond a limit.
//!
//! The count here is never below the API server's, so an expression that passes here passes there. Reading a name or a
//! field costs 1, and so do most calls. `text.matches(pattern)` costs a tenth of the text's length times a quarter of the
//! pattern's: 1,200,000 for a text of 200 KB and a pattern of 240 characters.

use std::cell::RefCell;
use std::collections::HashMap;

use cel::ExecutionError;
use cel::common::types::{CelInt, CelList, CelMap, CelString};
use cel::common::value::{CowVal, Val};

/// The API server's limit for one expression.
pub(super) const LIMIT: u64 = 1_000_000;
/// `@spend(n)` adds `n`, and is true.
pub(super) const SPEND: &str = "@spend";
/// `@measure(operand, slot)` notes the size of an operand, and is that operand.
pub(super) const MEASURE: &str = "@measure";
/// `@charge(result, slot, formula)` adds what a call with the operands in `slot` and the next one costs, and is its result.
pub(super) const CHARGE: &str = "@charge";

pub(super) const LIST_COST: u64 = 10;
/// A map costs 30, and an `Object{}`, which is a map here, 40.
pub(super) const MAP_COST: u64 = 40;
/// The length of the longest pattern among those of `format`.
const LONGEST_FORMAT: u64 = 1103;

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// The bytes of a string, the entries of a list or a map, or else 1.
    length: u64,
    /// The bytes of the strings in a list.
    bytes_of_items: u64,
    is_string: bool,
    is_list: bool,
}

/// The cost of a call, from the sizes of its first two operands and of its result.
type Formula = fn(Size, Size, Size) -> u64;

/// The calls whose cost goes by sizes. Walking a string costs a tenth of its length.
pub(super) const FORMULAS: [(&str, Formula); 12] = [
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
        if all.is_list {
            all.length + tenth(all.bytes_of_items)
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

/// The first argument, and the numbers that `instrument` has put after it.
fn split<'b, 'v, const N: usize>(arguments: Vec<CowVal<'b, 'v>>) -> Result<(CowVal<'b, 'v>, [u64; N]), ExecutionError> {
    let mut arguments = arguments.into_iter();
    let first = arguments.next().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let mut next = || Some(arguments.next()?.downcast_ref::<CelInt>()?.inner().unsigned_abs());
    Ok((first, [(); N].map(|()| next().unwrap_or(0))))
}

fn size_of(value: &dyn Val) -> Size {
    let string = value.downcast_ref::<CelString>().map(|text| text.inner().len());
    let items = value.downcast_ref::<CelList>().map(CelList::inner);
    let list = items.map(|items| items.len());
    let texts = items
        .into_iter()
        .flatten()
        .filter_map(|item| item.downcast_ref::<CelString>());
    let map = value.downcast_ref::<CelMap>().map(|map| map.inner().len());
    Size {
        length: string.or(list).or(map).unwrap_or(1) as u64,
        bytes_of_items: texts.map(|text| text.inner().len() as u64).sum(),
        is_string: string.is_some(),
        is_list: list.is_some(),
    }
}
