//! Evaluates `lib.projectsveltos.io`'s Classifiers, HealthChecks and EventSources, and builds their reports. The
//! controllers are in the roles.
//!
//! A *source* is an object of one of those three kinds. Its evaluation is kept between reconciles. The evaluation
//! receives only the objects that changed, calls a script once for each, and caches the verdict.
//!
//! This crate is a part of the operator, and has no stable API.

mod classification;
mod dry_run;
pub mod evaluation;
pub mod finalizer;
mod kinds;
pub mod location;
pub mod report;
mod settings;

pub use self::{
    classification::{Classification, classifier_report},
    dry_run::{DryRun, DryRunError, Objects, dry_run_source},
    kinds::{ReportSpec, SourceKind},
    settings::{ClusterType, Identity, Layout, Mode, Settings},
};

/// The field manager of every write made as Sveltos's agent, and the source of its Events.
pub const COMPONENT: &str = "sveltos-agent";
