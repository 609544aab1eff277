//! The weight of JSON text: an estimate of the memory that it takes once it is parsed.
//!
//! Length says little, since a tree takes up to a hundred times the memory of its text.

use super::json::structure;

/// The heaviest object that is decoded. Judging one holds two or three copies of it.
pub const MAX_OBJECT: usize = 56 << 20;

/// A string is in the tree, and in the text that a patched tree is written to, which grows by doubling.
const PER_BYTE: usize = 3;
/// The smallest node of a `BTreeMap`.
const PER_MAP: usize = 640;
/// A place in a list or a map that may be half empty, and the allocations of a key and a value.
const PER_VALUE: usize = 256;

/// The most that text of this length can weigh.
pub fn at_most(length: usize) -> usize {
    length.saturating_mul(PER_BYTE + PER_MAP)
}

/// The weight of `text` if that is over `limit`. Otherwise, a number from its weight up to `limit`.
///
/// Most text is far below the limit, which its length or a quick count shows.
pub fn weigh(text: &str, limit: usize) -> usize {
    let by_length = at_most(text.len());
    if by_length <= limit {
        return by_length;
    }
    let rough = rough_weight(text);
    if rough <= limit {
        return rough;
    }
    let values: usize = structure(text).map(weight_of_mark).sum();
    text.len() * PER_BYTE + values
}

/// Whether `text` weighs more than `limit`.
pub fn exceeds(text: &str, limit: usize) -> bool {
    text.len() * PER_BYTE > limit || weigh(text, limit) > limit
}

fn weight_of_mark(mark: u8) -> usize {
    match mark {
        b'{' => PER_MAP,
        b'[' | b',' => PER_VALUE,
        _ => 0,
    }
}

/// Also counts the brackets and commas inside strings.
fn rough_weight(text: &str) -> usize {
    let mut weight = text.len() * PER_BYTE;
    // The counts of so small a chunk fit a byte, which lets the compiler vectorize the inner loop.
    for chunk in text.as_bytes().chunks(128) {
        let mut maps = 0u8;
        let mut values = 0u8;
        for &byte in chunk {
            maps = maps.wrapping_add(u8::from(byte == b'{'));
            values = values.wrapping_add(u8::from(byte == b'[' || byte == b','));
        }
        weight += usize::from(maps) * PER_MAP + usize::from(values) * PER_VALUE;
    }
    weight
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_weigh_only_outside_strings() {
        let maps = format!("[{}0]", "{},".repeat(2000));
        assert!(exceeds(&maps, 1 << 20));
        assert!(!exceeds(&format!("\"{maps}\""), 1 << 20));
    }
}
