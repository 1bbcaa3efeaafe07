//! What the commands and the dashboard share: reading rollouts, reporting on them, and acting on them.
//!
//! A [`rollouts::RolloutReader`] reads rollouts, once or from watches. Each rollout is a [`report::Subject`]. The
//! terminal, `-o json` and the dashboard all show the same report of it. [`request`] decides what an action writes, and
//! [`act`] makes those writes.
//!
//! This crate is a part of the `fairlead` binary, and has no stable API.

pub mod act;
pub mod advice;
pub mod caller;
pub mod error;
pub mod members;
pub mod reader;
pub mod records;
pub mod report;
pub mod request;
pub mod rollouts;
