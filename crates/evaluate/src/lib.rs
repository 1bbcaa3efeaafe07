//! Pure judgements about Kubernetes objects: objects in, verdicts out.

pub mod kstatus;
pub mod labels;
