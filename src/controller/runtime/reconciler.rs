//! What a reconciler implements.

use admitd_webhooks::config::Config;
use admitd_webhooks::settings::ConfigError;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::context::{Context, Stop};
use super::declaration::Declaration;
use super::plan::Plan;
use super::unit::Unit;

/// Says what should exist.
pub trait Reconciler: Send + Sync + 'static {
    /// What it watches and writes. Its watches and its RBAC are derived from this.
    fn declare(&self) -> Declaration;

    /// Plans one unit. Whatever the unit made before, and does not plan now, is deleted; unless
    /// this fails, in which case nothing is written.
    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop>;
}

/// A reconciler that ships with admitd. Its doc comments are what `admitd print schema` says. It restarts when its
/// settings change.
pub trait Builtin: Reconciler + DeserializeOwned + JsonSchema + PartialEq {
    const ID: &str;
    /// The policy that it follows: unless the config says otherwise, it runs when that is enforced.
    /// Without one it is off, since an installed operator may write the same objects.
    const FOLLOWS: Option<&str> = None;

    /// Checks its settings, and takes what it needs from those of the policies.
    fn prepare(&mut self, _config: &Config) -> Result<(), ConfigError> {
        Ok(())
    }
}
