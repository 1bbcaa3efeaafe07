//! Judgements about Kubernetes objects: objects in, verdicts out. Only the [`sandbox`] does any I/O.

pub mod kstatus;
pub mod labels;
pub mod sandbox;
pub mod script;
pub mod selector;
pub mod version;
