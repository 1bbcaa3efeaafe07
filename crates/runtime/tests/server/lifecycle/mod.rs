mod options;
mod steps;

use std::{collections::HashMap, sync::Arc};

use fairlead_runtime::{
    Controller, ControllerBuilder, Failure, Objects, Progress,
    lifecycle::{Lifecycle, Pass, Subroutine},
};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::*;

type Answer = Arc<dyn Fn(&mut Gadget) -> Result<Progress, Failure> + Send + Sync>;

/// Makes subroutines that log `VERB STEP OBJECT` and answer as they were told for that line, or else are done.
#[derive(Clone, Default)]
struct Script {
    log: Log,
    reports: Log,
    answers: Arc<Mutex<HashMap<String, Answer>>>,
    gates: Arc<Mutex<HashMap<String, Arc<Semaphore>>>>,
}

struct Step(&'static str, &'static [&'static str], Script);

impl Script {
    fn step(&self, name: &'static str, finalizers: &'static [&'static str]) -> Step {
        Step(name, finalizers, self.clone())
    }

    /// The one subroutine `A`, with a finalizer.
    fn single(&self) -> Lifecycle<Gadget> {
        Lifecycle::new().then(self.step("A", &["a"]))
    }

    fn answer(
        &self,
        line: &str,
        answer: impl Fn(&mut Gadget) -> Result<Progress, Failure> + Send + Sync + 'static,
    ) {
        self.answers.lock().insert(line.to_owned(), Arc::new(answer));
    }

    /// Makes each call that logs `line` wait for a permit of the returned semaphore.
    fn gate(&self, line: &str) -> Arc<Semaphore> {
        self.gates.lock().entry(line.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(0))).clone()
    }

    fn builder(&self, fixture: &Fixture) -> ControllerBuilder<Objects<Gadget>> {
        let reports = self.reports.clone();
        Controller::of("gadgets", fixture.gadgets())
            .on_report(move |failure, context| reports.push(format!("{}: {failure}", context.key().name())))
    }

    /// Returns once everything that was queued before has had its pass.
    async fn wait_until_idle(&self, fixture: &Fixture) {
        let name = format!("last-{}", self.log.lines().len());
        fixture.put_gadget(json!({ "name": name }), json!({})).await;
        self.log.wait_for(&format!("process A {name}")).await;
    }

    async fn run_step(&self, line: String, object: &mut Gadget) -> Result<Progress, Failure> {
        tracing::info!(line, "running a step");
        self.log.push(&line);
        let gate = self.gates.lock().get(&line).cloned();
        if let Some(gate) = gate {
            gate.acquire().await?.forget();
        }
        let answer = self.answers.lock().get(&line).cloned();
        answer.map_or(Ok(Progress::done()), |answer| answer(object))
    }
}

impl<S: Send> Subroutine<Gadget, S> for Step {
    fn name(&self) -> &str {
        self.0
    }

    fn finalizers(&self) -> Vec<String> {
        self.1.iter().map(|name| format!("example.test/{name}")).collect()
    }

    async fn process(&self, pass: &mut Pass<Gadget, S>) -> Result<Progress, Failure> {
        self.2.run_step(format!("process {} {}", self.0, pass.object.name_any()), &mut pass.object).await
    }

    async fn finalize(&self, pass: &mut Pass<Gadget, S>) -> Result<Progress, Failure> {
        self.2.run_step(format!("finalize {} {}", self.0, pass.object.name_any()), &mut pass.object).await
    }
}

async fn start() -> (Fixture, Script) {
    let fixture = Fixture::new().await;
    fixture.put_gadget(json!({ "name": "g" }), json!({})).await;
    (fixture, Script::default())
}

fn note(gadget: &mut Gadget, text: &str) -> Result<Progress, Failure> {
    gadget.status.get_or_insert_default().note = text.to_owned();
    Ok(Progress::done())
}
