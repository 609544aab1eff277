//! Limits on what the view keeps of one object, since tenants choose its text.

use std::fmt::{self, Debug, Write};

use crate::k8s::json::structure;
use crate::k8s::object::{DecodeError, Object, ROOT};

/// The most that a projection may keep, as [`size_of`] measures it. A service usually keeps under 2 KiB.
pub const MAX_SIZE: usize = 16 << 10;

/// A typed value takes up to a hundred times the memory of its text, even if only for a moment.
const MAX_SPEC_VALUES: usize = 20_000;

/// About how much memory `value` holds: the length of its `Debug` form, which no field escapes.
pub fn size_of(value: &impl Debug) -> usize {
    struct Counter(usize);

    impl Write for Counter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            if self.0 > MAX_SIZE { Err(fmt::Error) } else { Ok(()) }
        }
    }

    let mut counter = Counter(0);
    // The error only cuts short a count that is over the limit already.
    let _ = write!(counter, "{value:?}");
    counter.0
}

pub(crate) fn check_spec(object: &Object) -> Result<(), DecodeError> {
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

pub(crate) fn check_kept(size: usize) -> Result<(), DecodeError> {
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
