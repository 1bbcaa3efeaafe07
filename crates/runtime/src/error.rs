use std::{collections::BTreeMap, error::Error as StdError, sync::Arc, time::Duration};

use kube::{client::AuthError, config::KubeconfigError, core::Status};

use crate::{Key, text::truncate};

/// Why a cluster could not be read or written. The text leaves out the values that the API server quotes,
/// though an admission webhook's message is passed on as it is.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server answered with an error.
    #[error("{}", describe(.0))]
    Refused(Arc<Status>),
    /// The API server gave no complete answer in time.
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    /// The cluster has no such kind.
    #[error("the cluster does not serve {0}; install its CustomResourceDefinition")]
    NotServed(String),
    /// The cache is not yet filled, is reconnecting, or has not yet seen this process's last write.
    #[error("the cache of {0} is behind the API server")]
    Behind(String),
    /// The [`Fleet`](crate::Fleet) has no such member, or it has left. A reconciler that fails with this is
    /// not retried until the member joins.
    #[error("the fleet has no cluster named {0:?}")]
    UnknownCluster(String),
    /// An object does not fit its Rust type.
    #[error(transparent)]
    Undecodable(#[from] Undecodable),
    /// The client's settings, a request or a reply are not valid.
    #[error("{0}")]
    Invalid(String),
}

/// A request that RBAC does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissingRight<'a> {
    /// The user who made the request.
    pub user: &'a str,
    /// The verb, such as `list`.
    pub verb: &'a str,
    /// The API group, which is empty for the core group.
    pub group: &'a str,
    /// The resource, such as `pods` or `pods/log`.
    pub resource: &'a str,
    /// The namespace, or `None` if the request needs a ClusterRole.
    pub namespace: Option<&'a str>,
}

impl Error {
    /// The HTTP status code, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether a write was refused because it was based on an outdated copy.
    pub fn is_conflict(&self) -> bool {
        // A field manager conflict is also a 409, but reading the object again does not fix it.
        let is_about_ownership = |status: &Status| {
            status
                .details
                .iter()
                .flat_map(|details| &details.causes)
                .any(|cause| cause.reason == "FieldManagerConflict")
        };
        self.status().is_some_and(|status| status.is_conflict() && !is_about_ownership(status))
    }

    /// Whether the object does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether a creation was refused because the name is taken.
    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(Status::is_already_exists)
    }

    /// Whether the request is not allowed. See also [`missing_right`](Self::missing_right).
    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Whether the fault lies with the connection or the server, and so says nothing about the object.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Behind(_))
            || matches!(self.code(), Some(401 | 408 | 410 | 429 | 500..))
    }

    /// Whether a plain retry may succeed: after a conflict, a transient fault or a `Retry-After`.
    pub fn is_retryable(&self) -> bool {
        self.is_conflict() || self.is_transient() || !self.retry_after().is_zero()
    }

    /// The server's `Retry-After`, up to 5 minutes. A controller's retry waits at least that long.
    pub fn retry_after(&self) -> Duration {
        let seconds = self.status().and_then(|status| status.details.as_ref()).map(|d| d.retry_after_seconds);
        Duration::from_secs(seconds.unwrap_or(0).min(MAX_RETRY_AFTER_SECONDS).into())
    }

    /// What RBAC would have to allow, if that is why the request was refused.
    pub fn missing_right(&self) -> Option<MissingRight<'_>> {
        // The server gives these details only in the message.
        let message = &self.status()?.message;
        let quoted = |before: &str| Some(message.split_once(before)?.1.split_once('"')?.0);
        Some(MissingRight {
            user: quoted("User \"")?,
            verb: message.split_once(" cannot ")?.1.split(' ').next()?,
            group: quoted("API group \"")?,
            resource: quoted(" resource \"")?,
            namespace: quoted("in the namespace \""),
        })
    }

    pub(crate) fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) => Some(status),
            _ => None,
        }
    }

    pub(crate) fn refused(mut status: Status) -> Self {
        let causes = status.details.as_mut().map(|details| &mut details.causes);
        // When the result of a patch does not decode, the server quotes the whole object.
        if let Some(causes) = causes.filter(|causes| causes.iter().any(|cause| cause.field == "patch")) {
            causes.clear();
            status.message = "the patch gives a field a value of the wrong form".to_owned();
        }
        if let Some(details) = status.details.as_mut().filter(|d| status.code == 422 && !d.causes.is_empty())
        {
            details.causes.iter_mut().for_each(|cause| cause.message = without_value(&cause.message));
            let causes = details.causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message));
            status.message = format!(
                "{} {:?} is invalid: {}",
                details.kind,
                details.name,
                Vec::from_iter(causes).join("; ")
            );
        }
        if status.code == 401 {
            status.message = "the API server rejected the credentials; renew them".to_owned();
        }
        status.message = truncate(&status.message, MAX_MESSAGE_BYTES).into_owned();
        Self::Refused(Arc::new(status))
    }

    /// The error that the server would have returned, for a problem that this process has detected itself.
    pub(crate) fn local_refusal(code: u16, reason: &str, message: &str) -> Self {
        Self::refused(Status::failure(message, reason).with_code(code))
    }

    /// A fixed message, because the parser's own message quotes the kubeconfig.
    pub(crate) fn no_configuration() -> Self {
        Self::Invalid(
            "there is no usable kubeconfig or service account; `kubectl config view` may say why".into(),
        )
    }

    pub(crate) fn unsupported_proxy() -> Self {
        Self::Invalid("the proxy in proxy-url or HTTPS_PROXY must be an http:// or https:// one".into())
    }

    pub(crate) fn kubeconfig(problem: &str) -> Self {
        Self::Invalid(format!("the kubeconfig {problem}"))
    }

    /// Classifies by reference, for errors found inside another error's chain.
    pub(crate) fn from_kube(error: &kube::Error) -> Self {
        use kube::Error as Kube;
        if let Some(auth) = chain(error).find_map(|error| error.downcast_ref()) {
            return Self::Invalid(describe_auth(auth));
        }
        if let Some(ours) = chain(error).find_map(|error| error.downcast_ref::<Self>()) {
            return ours.clone();
        }
        match error {
            Kube::InferConfig(_) => Self::no_configuration(),
            Kube::InferKubeconfig(error) => explain_kubeconfig(error),
            // The text of these two errors includes the proxy's address and password.
            Kube::ProxyProtocolDisabled { .. } | Kube::ProxyProtocolUnsupported { .. } => {
                Self::unsupported_proxy()
            }
            Kube::Api(status) => Self::refused((**status).clone()),
            Kube::Service(_) if chain(error).any(is_out_of_descriptors) => Self::Unreachable(
                "this process has run out of file descriptors, and cannot connect; raise its hard limit (ulimit -Hn)".into(),
            ),
            Kube::HyperError(_) | Kube::Service(_) | Kube::ReadEvents(_) => {
                Self::Unreachable(root_cause(error))
            }
            // serde's message may quote the reply.
            Kube::SerdeError(_) => {
                Self::Invalid("the API server's reply does not fit the expected type".into())
            }
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl From<KubeconfigError> for Error {
    /// Says what is wrong without kube's quotations from the kubeconfig, which may hold a token.
    fn from(error: KubeconfigError) -> Self {
        explain_kubeconfig(&error)
    }
}

fn explain_kubeconfig(error: &KubeconfigError) -> Error {
    use KubeconfigError::*;
    use kube::config::LoadDataError::ReadFile;
    Error::kubeconfig(&match error {
        ReadConfig(cause, _) => format!("cannot be read: {cause}"),
        Parse(cause) => {
            let place = cause.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            format!("is not valid{}", place.unwrap_or_default())
        }
        LoadCertificateAuthority(ReadFile(cause, path))
        | LoadClientCertificate(ReadFile(cause, path))
        | LoadClientKey(ReadFile(cause, path)) => {
            format!("names {}, which cannot be read: {cause}", path.display())
        }
        LoadCertificateAuthority(_) | ParseCertificates(_) => {
            "has a certificate-authority-data that is not PEM in base64".into()
        }
        LoadClientCertificate(_) | LoadClientKey(_) => {
            "needs both client-certificate-data and client-key-data, as PEM in base64".into()
        }
        CurrentContextNotSet | LoadContext(_) => "lacks the chosen context".into(),
        LoadClusterOfContext(_) => "lacks the cluster that its context names".into(),
        MissingClusterUrl | ParseClusterUrl(_) => "has no valid server address".into(),
        other => format!("cannot be used: {other}"),
    })
}

fn is_out_of_descriptors(error: &(dyn std::error::Error + 'static)) -> bool {
    /// `EMFILE`, on Linux and on macOS.
    const TOO_MANY_OPEN_FILES: i32 = 24;
    error.downcast_ref().and_then(std::io::Error::raw_os_error) == Some(TOO_MANY_OPEN_FILES)
}

const MAX_MESSAGE_BYTES: usize = 2048;

/// Caps `Retry-After`, so that a misconfigured proxy cannot stop a watch for hours.
const MAX_RETRY_AFTER_SECONDS: u32 = 300;

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::from_kube(&error)
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// Removes the value from a field's validation error. Such an error reads `Invalid value: VALUE: why`, and the value
/// may be a whole Pod template.
fn without_value(cause: &str) -> String {
    let Some((kind, rest)) =
        cause.split_once(": ").filter(|(kind, _)| kind.ends_with(" value") && *kind != "Required value")
    else {
        // Further lines may be a diff.
        return cause.lines().next().unwrap_or_default().to_owned();
    };
    let mut depth = 0usize;
    let mut quoted = false;
    let mut escaped = false;
    let end = rest.bytes().position(|byte| {
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            _ => return byte == b':' && depth == 0,
        }
        false
    });
    end.and_then(|end| rest[end + 1..].lines().next()).map_or(kind, str::trim).to_owned()
}

fn describe(status: &Status) -> String {
    match status.message.trim() {
        "" => format!("the API server answered with status {}", status.code),
        message => message.to_owned(),
    }
}

/// The text of the innermost cause. The outer layers of a transport error only say which library passed it on.
pub fn root_cause(error: &(dyn StdError + 'static)) -> String {
    chain(error).last().unwrap_or(error).to_string()
}

pub(crate) fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Describes an authentication error without quoting what a credential plugin printed.
fn describe_auth(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecStart(cause) => format!("the credential plugin cannot be started: {cause}"),
        AuthError::AuthExecRun { out, .. } => {
            format!("the credential plugin failed ({}); run it to see why", out.status)
        }
        AuthError::ReadTokenFile(..) => error.to_string(),
        _ => "the credentials are malformed".to_owned(),
    }
}

/// An object that exists but does not fit the type it is read as.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{} {} cannot be read: {}; correct the object and it will be picked up", .0.kind, .0.key, .0.cause)]
pub struct Undecodable(Arc<UndecodableObject>);

#[derive(Debug)]
struct UndecodableObject {
    kind: String,
    key: Key,
    labels: BTreeMap<String, String>,
    cause: String,
}

impl Undecodable {
    pub(crate) fn new(kind: &str, key: Key, labels: BTreeMap<String, String>, cause: String) -> Self {
        Self(Arc::new(UndecodableObject { kind: kind.to_owned(), key, labels, cause }))
    }

    /// An estimate of the error's memory use.
    pub(crate) fn size(&self) -> usize {
        let label = |(key, value): (&String, &String)| 2 * size_of::<String>() + key.len() + value.len();
        self.0.cause.len() + self.0.labels.iter().map(label).sum::<usize>()
    }

    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.0.key
    }

    /// The object's labels, so that a reader can tell whether it would have selected the object.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.0.labels
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_file_descriptors_is_named_as_the_fault_of_this_process() {
        let error = Error::from(kube::Error::Service(std::io::Error::from_raw_os_error(24).into()));
        assert!(error.is_transient());
        assert!(error.to_string().contains("this process has run out of file descriptors"), "{error}");
    }
}
