//! Finds the programs that tests run, and installs those that are missing.
//!
//! A program is looked for in the directory `KUBEBUILDER_ASSETS`, on `PATH`, and in the cache:
//! `FAIRLEAD_CACHE`, or else `fairlead` in the user's cache directory. Installing writes only to the cache,
//! needs no root, reports its progress on standard error, and is safe from several processes at once.

mod conda;
mod debian;
mod gateway_api;

use std::{
    env,
    fs::{self, File},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub(crate) use self::gateway_api::gateway_api_crds;
use crate::{Error, process::last_lines};

/// A program that can be installed on demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Program {
    /// `etcd`, from conda-forge.
    Etcd,
    /// `kube-apiserver`, from conda-forge.
    ApiServer,
    /// `kube-controller-manager`, from conda-forge.
    ControllerManager,
    /// `kube-scheduler`, from conda-forge.
    Scheduler,
    /// `kubelet`, from conda-forge.
    Kubelet,
    /// `kubectl`, from conda-forge.
    Kubectl,
    /// Flux's command line, from conda-forge.
    Flux,
    /// `prometheus`, from conda-forge.
    #[doc(hidden)]
    Prometheus,
    /// `helm`, from conda-forge.
    #[doc(hidden)]
    Helm,
    /// `traefik`, from conda-forge.
    #[doc(hidden)]
    Traefik,
    /// `go`, from conda-forge.
    #[doc(hidden)]
    Go,
    /// The OCI registry `docker-registry`, from Debian or Ubuntu.
    #[doc(hidden)]
    Registry,
    /// `nats-server`, from Debian or Ubuntu.
    #[doc(hidden)]
    Nats,
}

enum Source {
    Conda(&'static str),
    Debian(&'static str),
}

impl Program {
    /// The program's file name, and the package that has it.
    fn origin(self) -> (&'static str, Source) {
        let kubernetes = Source::Conda("kubernetes-server=1.34.3");
        match self {
            Self::Etcd => ("etcd", Source::Conda("etcd")),
            Self::ApiServer => ("kube-apiserver", kubernetes),
            Self::ControllerManager => ("kube-controller-manager", kubernetes),
            Self::Scheduler => ("kube-scheduler", kubernetes),
            Self::Kubelet => ("kubelet", Source::Conda("kubernetes-node=1.34.3")),
            Self::Kubectl => ("kubectl", kubernetes),
            Self::Flux => ("flux", Source::Conda("flux>=2.7,<3")),
            Self::Prometheus => ("prometheus", Source::Conda("prometheus")),
            Self::Helm => ("helm", Source::Conda("kubernetes-helm")),
            Self::Traefik => ("traefik", Source::Conda("traefik>=3.7,<4")),
            Self::Go => ("go", Source::Conda("go-nocgo")),
            Self::Registry => ("docker-registry", Source::Debian("docker-registry")),
            Self::Nats => ("nats-server", Source::Debian("nats-server")),
        }
    }

    /// Where the program is, after installing it if need be.
    ///
    /// # Errors
    ///
    /// [`Error::Unavailable`], with the installer's reason.
    pub async fn path(self) -> Result<PathBuf, Error> {
        let (name, source) = self.origin();
        if let Some(found) = find_installed(name) {
            return Ok(found);
        }
        let unavailable = |cause| Error::Unavailable { program: name.to_owned(), cause };
        let install = tokio::task::spawn_blocking(move || install(name, &source));
        install.await.map_err(|error| error.to_string()).flatten().map_err(unavailable)
    }
}

pub(crate) fn find_installed(name: &str) -> Option<PathBuf> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let is_executable =
        |file: &PathBuf| file.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
    assets
        .into_iter()
        .chain(env::split_paths(&path))
        .map(|directory| directory.join(name))
        .find(is_executable)
}

fn cache() -> Result<PathBuf, String> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = variable("FAIRLEAD_CACHE").or_else(|| Some(user_cache()?.join("fairlead")));
    let cache = cache.ok_or("there is no home directory; set FAIRLEAD_CACHE to a directory for downloads")?;
    std::path::absolute(&cache).map_err(path_error(&cache))
}

fn install(name: &str, source: &Source) -> Result<PathBuf, String> {
    let cache = cache()?;
    let (package, bin) = match source {
        Source::Conda(package) => (package, "bin"),
        Source::Debian(package) if name == "nats-server" => (package, "usr/sbin"),
        Source::Debian(package) => (package, "usr/bin"),
    };
    let prefix = cache.join(package.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"));
    let program = prefix.join(bin).join(name);
    let complete = prefix.join("complete");
    let installed = || complete.exists() && program.exists();
    if installed() {
        return Ok(program);
    }

    fs::create_dir_all(&cache).map_err(path_error(&cache))?;
    let lock = File::create(cache.join("lock")).map_err(path_error(&cache))?;
    lock.lock().map_err(path_error(&cache))?;
    if !installed() {
        print_progress(&format!("Installing {package} into {} (first use only)", cache.display()));
        // Remove what an interrupted installation left.
        let _ = fs::remove_dir_all(&prefix);
        match source {
            Source::Conda(_) => conda::install(package, &prefix, &cache)?,
            Source::Debian(_) => debian::install(package, &prefix)?,
        }
        File::create(&complete).map_err(path_error(&complete))?;
    }
    if installed() { Ok(program) } else { Err(format!("the package {package} does not contain it")) }
}

/// Bypasses the test harness's capture of output, so that a long download does not look like a hang.
fn print_progress(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

fn path_error(path: &Path) -> impl Fn(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

fn run(command: &mut Command) -> Result<(), String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|error| format!("{name}: {error}"))?;
    if output.status.success() {
        return Ok(());
    }
    let text = [output.stdout, output.stderr].concat();
    Err(format!("{name} failed:\n{}", last_lines(&String::from_utf8_lossy(&text))))
}
