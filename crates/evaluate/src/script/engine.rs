//! Runs scripts in this process, with no time limit. Only a sandbox's worker may use this module.

use std::{collections::HashMap, rc::Rc};

use serde_json::Value;

use super::{Aggregate, Answer, Call, Filter, MAX_SCRIPT_BYTES, Progress, ScriptError, cel, lua};

const MAX_COMPILED: usize = 512;

/// What each text compiled to, or why it did not.
struct CompileCache<T>(HashMap<String, Result<Rc<T>, ScriptError>>);

impl<T> CompileCache<T> {
    fn get(&mut self, text: &str, compile: fn(&str) -> Result<T, ScriptError>) -> Result<Rc<T>, ScriptError> {
        if text.len() > MAX_SCRIPT_BYTES {
            return Err(ScriptError::new(format!("it is longer than {} KiB", MAX_SCRIPT_BYTES >> 10)));
        }
        if let Some(known) = self.0.get(text) {
            return known.clone();
        }
        if self.0.len() >= MAX_COMPILED {
            self.0.clear();
        }
        self.0.entry(text.to_owned()).or_insert(compile(text).map(Rc::new)).clone()
    }
}

pub(crate) struct Engine {
    memory: usize,
    progress: Progress,
    scripts: CompileCache<lua::Script>,
    rules: CompileCache<::cel::Program>,
}

impl Engine {
    pub(crate) fn new(memory: usize, progress: Progress) -> Self {
        Self { memory, progress, scripts: CompileCache(HashMap::new()), rules: CompileCache(HashMap::new()) }
    }

    /// The compile error, if any, of the script and then of each rule.
    pub(crate) fn check(&mut self, filter: &Filter) -> Vec<Option<ScriptError>> {
        let script = self.scripts.get(&filter.script, lua::Script::compile).err();
        [script]
            .into_iter()
            .chain(filter.rules.iter().map(|rule| self.rules.get(&rule.rule, cel::compile).err()))
            .collect()
    }

    pub(crate) fn filter(&mut self, filter: &Filter, object: &[u8]) -> Call {
        self.progress.set(None);
        let mut call = || {
            let object = parse(object)?;
            let rules = filter.rules.iter().filter_map(|rule| self.rules.get(&rule.rule, cel::compile).ok());
            let rules: Vec<_> = rules.collect();
            let accepted = !rules.is_empty() && cel::any_accepts(rules.iter().map(Rc::as_ref), &object);
            if accepted || filter.script.is_empty() {
                return Ok(Call::without_output(Ok(Answer::Matches(accepted || filter.is_empty()))));
            }
            let script = self.scripts.get(&filter.script, lua::Script::compile)?;
            Ok(lua::Run::new(&script, self.memory, &self.progress)?.on_object(&object))
        };
        call().unwrap_or_else(|error| Call::without_output(Err(error)))
    }

    /// Calls `start_timer` once the objects are converted, so that converting them does not count as the script's time.
    pub(crate) fn aggregate(
        &mut self,
        aggregate: &Aggregate,
        objects: Vec<Vec<u8>>,
        start_timer: impl FnOnce(),
    ) -> Call {
        self.progress.set(None);
        let call = || {
            let script = self.scripts.get(&aggregate.script, lua::Script::compile)?;
            let run = lua::Run::new(&script, self.memory, &self.progress)?;
            let resources = run.list(objects.into_iter().map(|object| parse(&object)))?;
            start_timer();
            Ok(run.on_list(resources, aggregate))
        };
        call().unwrap_or_else(|error| Call::without_output(Err(error)))
    }
}

fn parse(object: &[u8]) -> Result<Value, ScriptError> {
    serde_json::from_slice(object).map_err(|_| ScriptError::new("an object is nested too deeply to be read"))
}
