//! A change from one profile to another.

use super::profile::Profile;
use crate::policy::builtin::kserve::injection::Service;

/// What an update that names another profile leaves behind.
pub(super) struct Switch<'a> {
    pub stored: &'a Service,
    /// `None` if it was deleted.
    pub old_profile: Option<&'a Profile>,
}
