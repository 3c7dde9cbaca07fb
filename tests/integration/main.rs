//! The one integration-test binary: each further one would link DataFusion again.

mod access;
mod cli;
mod compact;
mod current;
mod durability;
mod faults;
mod formats;
mod fuzz;
mod generate;
mod googlesql;
mod host;
mod import;
mod jobs;
mod manual;
mod memory;
mod merge;
mod names;
mod program;
mod retention;
mod rules;
mod scan;
mod slt;
mod store;
mod support;
mod sync;
mod timeline;
