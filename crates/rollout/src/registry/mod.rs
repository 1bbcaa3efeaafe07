//! Release metadata from OCI registries.

mod client;
mod credentials;
mod error;
mod image;
mod lookups;
mod manifest;

pub(crate) use self::{
    client::Registries,
    credentials::Access,
    error::RegistryError,
    image::Image,
    lookups::{Answer, Lookups, Question},
    manifest::Manifest,
};
