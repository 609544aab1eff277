//! Limits on what the view keeps of one object, since tenants choose its text.

use std::hash::{Hash, Hasher};

use crate::k8s::json::structure;
use crate::k8s::object::{DecodeError, Object, ROOT};

/// The most that a projection may keep, as [`size_of`] measures it. A service usually keeps under 2 KiB.
pub const MAX_SIZE: usize = 16 << 10;

/// A typed value takes up to a hundred times the memory of its text, even if only for a moment.
const MAX_SPEC_VALUES: usize = 20_000;

/// How much `value` holds: the bytes of its texts and numbers, and 8 more for each text, flag and list.
///
/// `#[derive(Hash)]` visits every field and none of their names, so this counts what a hasher is given.
///
/// ```
/// # use admitd_core::store::size::size_of;
/// assert_eq!(size_of(&vec!["nvidia.com/gpu"]), 8 + 14 + 8);
/// ```
pub fn size_of(value: &impl Hash) -> usize {
    struct Counter(usize);

    impl Hasher for Counter {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.len();
        }

        // A flag, or the end of a text.
        fn write_u8(&mut self, _: u8) {
            self.0 += 8;
        }

        fn finish(&self) -> u64 {
            self.0 as u64
        }
    }

    let mut counter = Counter(0);
    value.hash(&mut counter);
    counter.0
}

pub fn check_spec(object: &Object) -> Result<(), DecodeError> {
    let spec = object.spec_text();
    if spec.len() > MAX_SPEC_VALUES && structure(spec).count() > 2 * MAX_SPEC_VALUES {
        let cause = format!("it has more than about {MAX_SPEC_VALUES} values");
        return Err(DecodeError {
            path: "spec".into(),
            cause,
        });
    }
    Ok(())
}

pub fn check_kept(size: usize) -> Result<(), DecodeError> {
    if size > MAX_SIZE {
        let cause = format!(
            "its names and lists take over {} KiB, which is more than admitd keeps",
            MAX_SIZE >> 10
        );
        return Err(DecodeError {
            path: ROOT.into(),
            cause,
        });
    }
    Ok(())
}
