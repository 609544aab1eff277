//! A change from one profile to another.

use super::profile::Profile;
use crate::k8s::resource::Key;
use crate::policy::Context;
use crate::policy::builtin::kserve::injection::Service;
use crate::view::Undecided;

/// What an update that names another profile leaves behind.
pub(super) struct Switch<'a> {
    pub stored: Service,
    /// `None` if it was deleted.
    pub old_profile: Option<&'a Profile>,
}
impl<'a> Switch<'a> {
    /// `None` unless the stored service names another profile than `new`.
    pub fn between(cx: &Context<'a>, old: Option<&Key>, new: &Key) -> Result<Option<Self>, Undecided> {
        let Some(old) = old else { return Ok(None) };
        if old == new {
            return Ok(None);
        }
        let Some(stored) = Service::stored(cx) else {
            return Ok(None);
        };
        let old_profile = cx.read.get(&old.namespace, &old.name)?;
        Ok(Some(Self { stored, old_profile }))
    }
}
