//! Tests of the policies through the engine, with no cluster.

mod activity;
mod callers;
mod config;
mod harness;
mod injection;
mod ledger;
mod meter;
mod panics;
mod properties;
mod registration;
mod size;
mod spare;
mod tables;
mod tree;
