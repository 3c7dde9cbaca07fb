//! The one integration-test binary: each further one would link DataFusion again.

mod access;
mod generate;
mod host;
mod import;
mod merge;
mod retention;
mod scan;
mod store;
mod support;
