use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use kube::config::Kubeconfig;
use sha2::{Digest, Sha256};

use super::{Candidate, Provider};
use crate::{Context, Error, Failure, kubeconfig};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Provides one member, named `PATH+CONTEXT`, for each context of some kubeconfig files. The files are trusted, so they
/// may run programs and name other files.
///
/// A directory stands for its files named `kubeconfig.yaml`, `kubeconfig.yml`, `*.kubeconfig`, `*.kubeconfig.yaml` or
/// `*.kubeconfig.yml`. A path that does not exist has no members until it does. A file that is empty, broken or over
/// 16 MiB keeps the members that it had. If it had none, the file shows as one unhealthy member named `PATH`.
#[derive(Clone, Debug)]
#[must_use]
pub struct KubeconfigFiles {
    paths: Vec<PathBuf>,
    interval: Duration,
    parsed: BTreeMap<PathBuf, ParsedFile>,
}

#[derive(Clone, Debug, Default)]
struct ParsedFile {
    digest: Vec<u8>,
    candidates: Vec<Candidate>,
}

impl KubeconfigFiles {
    /// Reads these files and directories.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self { paths, interval: Duration::from_secs(2), parsed: BTreeMap::new() }
    }

    /// How often to look for changes. The default is 2 s, the minimum 50 ms.
    ///
    /// The files are polled, because file notifications would miss network drives and the way the kubelet swaps a
    /// mounted Secret.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = interval.max(Duration::from_millis(50));
        self
    }

    fn scan(mut self) -> (BTreeMap<PathBuf, ParsedFile>, Result<(), String>) {
        let mut files = Vec::new();
        let mut outcome = Ok(());
        for path in &self.paths {
            match files_at(path) {
                Ok(found) => files.extend(found),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => outcome = Err(format!("{} cannot be listed: {error}", path.display())),
            }
        }
        files.sort();
        files.dedup();
        let reread = |file: PathBuf| {
            let before = self.parsed.remove(&file).unwrap_or_default();
            let parsed = read(&file, &before).unwrap_or_else(|error| broken(&file, before, &error));
            (file, parsed)
        };
        (files.into_iter().map(reread).collect(), outcome)
    }
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".yml"));
        (stem == Some("kubeconfig") || stem.unwrap_or(&name).ends_with(".kubeconfig")) && file.is_file()
    });
    Ok(files)
}

fn read(file: &Path, before: &ParsedFile) -> Result<ParsedFile, Error> {
    let unreadable = |error| Error::Invalid(format!("the kubeconfig cannot be read: {error}"));
    let metadata = fs::metadata(file).map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(Error::Invalid("the kubeconfig must be a plain file of at most 16 MiB".into()));
    }
    let bytes = fs::read(file).map_err(unreadable)?;
    let digest = Sha256::digest(&bytes).to_vec();
    if digest == before.digest {
        return Ok(before.clone());
    }
    // kube's reader makes the file's paths absolute, but panics on some invalid text. Our parser rejects that text
    // first.
    kubeconfig::parse(&bytes)?;
    let whole = Kubeconfig::read_from(std::path::absolute(file).map_err(unreadable)?)?;
    // An editor may be halfway through saving the file.
    if whole.kind.is_none() && whole.contexts.is_empty() {
        return Err(Error::Invalid("the kubeconfig is empty".into()));
    }
    // Each member gets only its own part, so that an edit of one context reconnects no other.
    let candidates = whole.contexts.iter().map(|context| {
        let name = format!("{}+{}", file.display(), context.name);
        match kubeconfig::narrow(&whole, Some(&context.name)) {
            Ok(part) => {
                Candidate::new(name, serde_json::to_value(part).unwrap_or_default().to_string().into_bytes())
                    .trusted(true)
            }
            Err(error) => Candidate::broken(name, error.to_string()),
        }
    });
    Ok(ParsedFile { digest, candidates: candidates.collect() })
}

fn broken(file: &Path, before: ParsedFile, error: &Error) -> ParsedFile {
    let mut names: Vec<_> = before.candidates.into_iter().map(|candidate| candidate.name).collect();
    if names.is_empty() {
        names.push(file.display().to_string());
    }
    let candidates = names.into_iter().map(|name| Candidate::broken(name, error.to_string())).collect();
    ParsedFile { digest: Vec::new(), candidates }
}

impl Provider for KubeconfigFiles {
    async fn list(&mut self, found: &mut Vec<Candidate>, context: &Context<()>) -> Result<(), Failure> {
        context.wake_after(self.interval);
        let before = self.clone();
        let (parsed, outcome) = tokio::task::spawn_blocking(|| before.scan()).await?;
        found.extend(parsed.values().flat_map(|parsed| parsed.candidates.clone()));
        self.parsed = parsed;
        Ok(outcome?)
    }
}
