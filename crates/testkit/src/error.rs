/// Why part of a test's environment could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program is not on this machine and could not be installed.
    #[error(
        "{program} is needed and could not be installed: {cause}\nInstall it yourself and put it on PATH."
    )]
    #[non_exhaustive]
    Unavailable {
        /// The program.
        program: String,
        /// What stopped the installation.
        cause: String,
    },
    /// A program exited, or did not become ready in time.
    #[error("{program} did not start. Its log ends:\n{log}")]
    #[non_exhaustive]
    NotStarted {
        /// The program.
        program: String,
        /// The end of its output.
        log: String,
    },
    /// This machine or process cannot run a [real node](crate::real).
    #[error("a real node cannot run here: {0}")]
    NoRealNode(String),
    /// A manifest is not YAML, or lacks `apiVersion`, `kind` or a name.
    #[error("the manifest cannot be read: {0}")]
    Manifest(String),
    /// The API server refused or did not answer.
    #[error(transparent)]
    Cluster(#[from] fairlead_runtime::Error),
    /// A file, socket or process could not be made.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Cluster(error.into())
    }
}
