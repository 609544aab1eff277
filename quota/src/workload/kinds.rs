//! The kinds that quotas count. A kind that runs Pods from templates is a row in `table`, and the others have code.

pub mod kserve;
pub mod llmkube;
pub(crate) mod pod;
pub mod resource_claim;
pub mod table;
pub mod templated;
