use std::{io, process::Command};

use serde_json::{Value, json};

use crate::{ControlPlane, Error, Scratch};

const LOG: &str = "audit.log";

/// A request, as the API server logged it on arrival.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audited {
    /// The client's `User-Agent`.
    pub agent: String,
    /// Such as `get`, `list`, `watch` or `patch`.
    pub verb: String,
    /// The path and the query.
    pub uri: String,
}

pub(super) fn enable(api_server: &mut Command, scratch: &Scratch) -> io::Result<()> {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["ResponseStarted"],
        "rules": [{ "level": "Metadata" }],
    });
    api_server.arg("--audit-policy-file").arg(scratch.write("audit-policy.json", policy.to_string())?);
    api_server.arg("--audit-log-path").arg(scratch.path(LOG));
    Ok(())
}

impl ControlPlane {
    /// Every request so far, in order.
    ///
    /// # Errors
    ///
    /// If the control plane was not started with [`audit`](crate::ControlPlaneBuilder::audit).
    pub fn audit(&self) -> Result<Vec<Audited>, Error> {
        self.audited(|entry| entry["stage"] == "RequestReceived")
    }

    /// The requests so far that were answered with 403, in order.
    ///
    /// # Errors
    ///
    /// As for [`audit`](Self::audit).
    pub fn refusals(&self) -> Result<Vec<Audited>, Error> {
        self.audited(|entry| entry["responseStatus"]["code"] == 403)
    }

    fn audited(&self, is_wanted: fn(&Value) -> bool) -> Result<Vec<Audited>, Error> {
        let log = std::fs::read_to_string(self.scratch.path(LOG))?;
        // The last line may be half written.
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let audited = |entry: Value| {
            let text = |field: &str| entry[field].as_str().unwrap_or_default().to_owned();
            Audited { agent: text("userAgent"), verb: text("verb"), uri: text("requestURI") }
        };
        Ok(entries.filter(is_wanted).map(audited).collect())
    }
}
