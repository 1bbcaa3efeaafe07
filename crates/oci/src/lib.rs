//! Tags and release metadata from OCI registries.
//!
//! This crate is a part of the operator, and has no stable API.

mod client;
mod credentials;
mod digests;
mod error;
mod guard;
mod image;
mod lookups;
mod manifest;
pub mod reply;
mod tags;

pub use self::{
    digests::{DigestError, DigestResolver},
    guard::client as guarded_client,
    lookups::{LookupState, Lookups, ManifestRequest},
    manifest::Manifest,
    tags::{ListingError, TagLister},
};
