//! The kinds that quotas count. A kind that runs Pods from templates is a row in `table`. The files named after operators
//! have what a row cannot say.

mod app_wrapper;
pub mod jobs;
pub mod kserve;
mod kubeflow;
pub mod llmkube;
mod nim;
pub mod pod;
mod ray;
pub mod resource_claim;
pub mod row;
mod spark;
pub mod table;
pub mod templated;
pub(crate) mod train_job;
