//! The annotation in which a policy lists what it has written into a service.
//!
//! The note lets the policy take out its own values later, and none of the user's. It also shows the validating
//! hook that the mutating one has run. A tenant who forges it only changes what their own service gets or loses.

use admitd_core::apis::kserve::LLMS;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::object::{DecodeError, Object};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Part, Service};
use crate::policy::{Context, Report};

/// What one policy has written into a service.
pub trait Note: Clone + PartialEq + Serialize + DeserializeOwned {
    /// What the user's annotations ask for, such as a Secret and a path.
    type Reference: Clone + PartialEq;

    /// The annotation that holds the note, as JSON.
    const ANNOTATION: &str;
    /// The user's annotation, which denials point at.
    const REFERENCE_ANNOTATION: &str;

    /// What the annotations of `service` ask for.
    fn reference_in(service: &Object, namespace: &str) -> Option<Self::Reference>;

    /// A note that lists nothing yet.
    fn new(reference: Self::Reference) -> Self;

    /// The reference for which the listed values were written.
    fn reference(&self) -> &Self::Reference;

    /// This note without the values that `service` no longer has. The user has changed those, so they are theirs.
    fn still_in(self, service: &Service) -> Self;

    /// The note of `service`. One that cannot be read counts as none.
    fn of(service: &Object) -> Option<Self> {
        serde_json::from_str(service.meta.annotation(Self::ANNOTATION)?).ok()
    }

    /// The note that this request starts from, if the service or its stored version has one for `reference`.
    fn carried_over(cx: &Context, reference: &Self::Reference) -> Option<Self> {
        let mut notes = [cx.object].into_iter().chain(cx.old).filter_map(Self::of);
        notes.find(|note| note.reference() == reference)
    }

    fn write_to(self, service: &mut Service) -> Result<(), DecodeError> {
        let text = serde_json::to_string(&self.still_in(service)).unwrap_or_default();
        service.set(Part::Root, &["metadata", "annotations", Self::ANNOTATION], text)
    }

    fn remove_from(service: &mut Service) {
        service.remove(Part::Root, &["metadata", "annotations", Self::ANNOTATION]);
    }
}

/// Denies a service that the policy's mutating hook should have patched, and has not.
pub fn require_patch<N: Note>(cx: &Context, report: &mut Report) -> Result<(), DecodeError> {
    let reference = N::reference_in(cx.object, cx.namespace);
    let old_reference = cx.old.and_then(|old| N::reference_in(old, cx.namespace));
    if cx.object.meta.terminating() || (reference.is_none() && old_reference.is_none()) {
        return Ok(());
    }
    if is_patched::<N>(cx.object, cx)? {
        return Ok(());
    }
    // A service that was stored without a note gets one only when there is something to write.
    if let Some(old) = cx.old
        && reference == old_reference
        && !is_patched::<N>(old, cx).unwrap_or(false)
    {
        return Ok(());
    }
    report.require_patch(
        child_path("metadata.annotations", N::REFERENCE_ANNOTATION),
        "this annotation was not acted on, because the call to admitd's mutating webhook failed; try again",
    );
    Ok(())
}

/// Whether the note of `service` is for what its annotations ask, and all that the note lists is there.
fn is_patched<N: Note>(service: &Object, cx: &Context) -> Result<bool, DecodeError> {
    let reference = N::reference_in(service, cx.namespace);
    let Some(note) = N::of(service) else {
        return Ok(reference.is_none());
    };
    let service = Service::read(service, cx.is(LLMS))?;
    Ok(reference.as_ref() == Some(note.reference()) && note.clone().still_in(&service) == note)
}
