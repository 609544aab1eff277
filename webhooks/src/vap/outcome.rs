//! The ways in which an admission policy can object.

/// What a policy has against a request.
pub(super) enum Outcome {
    /// The binding's actions say what follows.
    Failed { reason: &'static str, message: String },
    /// This denies, whatever the actions.
    Misconfigured(String),
    /// Only the API server could tell.
    Undecided(String),
}
