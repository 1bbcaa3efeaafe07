//! Judgements about Kubernetes objects: objects in, verdicts out. Only the [`sandbox`] does any I/O.
//!
//! This crate is a part of the operator, and has no stable API.

pub mod kstatus;
pub mod labels;
pub mod sandbox;
pub mod script;
pub mod selector;
pub mod version;
