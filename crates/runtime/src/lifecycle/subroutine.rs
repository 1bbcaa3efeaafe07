use futures::{FutureExt, future::BoxFuture};

use crate::{Context, Failure, Progress};

/// One step of a [`Lifecycle`](super::Lifecycle). Both of its methods may run again after they were done.
pub trait Subroutine<K, S = ()>: Send + Sync + 'static {
    /// Names it in logs and conditions, in CamelCase.
    fn name(&self) -> &str;

    /// The finalizers that keep an object until [`finalize`](Self::finalize) is done. Subroutines may share one.
    /// Without any, `finalize` never runs.
    fn finalizers(&self) -> Vec<String> {
        Vec::new()
    }

    /// Does its part for a live object.
    fn process(&self, pass: &mut Pass<K, S>) -> impl Future<Output = Result<Progress, Failure>> + Send;

    /// Undoes its part for an object that is being deleted.
    fn finalize(&self, pass: &mut Pass<K, S>) -> impl Future<Output = Result<Progress, Failure>> + Send {
        let _ = pass;
        async { Ok(Progress::done()) }
    }
}

/// What the subroutines of one pass share.
#[non_exhaustive]
pub struct Pass<K, S = ()> {
    /// The object, with the edits of the subroutines before. Its status is stored at the end.
    pub object: K,
    /// Where the pass runs, and its means to read and write.
    pub context: Context,
    /// What [`Lifecycle::prepared`](super::Lifecycle::prepared) made for this pass.
    pub prepared: S,
}

pub(super) struct Step<K, S> {
    pub(super) name: String,
    pub(super) finalizers: Vec<String>,
    pub(super) subroutine: Box<dyn AnySubroutine<K, S>>,
}

impl<K, S> Step<K, S> {
    pub(super) fn new(subroutine: impl Subroutine<K, S>) -> Self {
        Self {
            name: subroutine.name().to_owned(),
            finalizers: subroutine.finalizers(),
            subroutine: Box::new(subroutine),
        }
    }
}

pub(super) trait AnySubroutine<K, S>: Send + Sync {
    fn run<'a>(
        &'a self,
        pass: &'a mut Pass<K, S>,
        deleting: bool,
    ) -> BoxFuture<'a, Result<Progress, Failure>>;
}

impl<K, S, T: Subroutine<K, S>> AnySubroutine<K, S> for T {
    fn run<'a>(
        &'a self,
        pass: &'a mut Pass<K, S>,
        deleting: bool,
    ) -> BoxFuture<'a, Result<Progress, Failure>> {
        if deleting { self.finalize(pass).boxed() } else { self.process(pass).boxed() }
    }
}
