//! Lua 5.2, made to behave as gopher-lua's 5.1 does. Each call gets an interpreter of its own.

mod answers;
mod convert;
mod dialect;
mod errors;
mod host;

use std::sync::LazyLock;

use mlua::{Function, HookTriggers, Lua, LuaOptions, StdLib, Table, Value, VmState, chunk::ChunkMode};

use self::{answers::Reader, convert::Converter};
use super::{Aggregate, Answer, Call, Progress, Purpose, ScriptError};

const SCRIPT_CHUNK_NAME: &str = "=script";
const MAX_OUTPUT_BYTES: usize = 4096;

static PRELUDE: LazyLock<mlua::Result<Vec<u8>>> =
    LazyLock::new(|| bytecode("=library", include_str!("prelude.lua")));

fn bytecode(name: &str, source: &str) -> mlua::Result<Vec<u8>> {
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::default())?;
    Ok(lua.load(source).set_name(name).set_mode(ChunkMode::Text).into_function()?.dump(false))
}

pub(super) struct Script {
    source: String,
    bytecode: Vec<u8>,
}

impl Script {
    pub(super) fn compile(source: &str) -> Result<Self, ScriptError> {
        // Compile without the rewritten `..` first, so that a syntax error quotes what the user wrote.
        let compiled = bytecode(SCRIPT_CHUNK_NAME, &dialect::translate(source, false))
            .and_then(|_| bytecode(SCRIPT_CHUNK_NAME, &dialect::translate(source, true)));
        Ok(Self {
            source: source.to_owned(),
            bytecode: compiled.map_err(|error| errors::syntax_error(&error))?,
        })
    }
}

/// One call of a script, in an interpreter of its own.
pub(super) struct Run<'a> {
    script: &'a Script,
    memory: usize,
    converter: Converter,
    /// The prelude's notes about the call, and its `run` function. The script cannot reach this table.
    notes: Table,
    lua: Lua,
}

impl<'a> Run<'a> {
    pub(super) fn new(script: &'a Script, memory: usize, progress: &Progress) -> Result<Self, ScriptError> {
        let libraries = StdLib::COROUTINE | StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS;
        let lua = Lua::new_with(libraries, LuaOptions::default())?;
        let converter = Converter::new(&lua)?;
        let prelude = PRELUDE.as_deref().map_err(Clone::clone)?;
        let notes = lua
            .load(prelude)
            .set_mode(ChunkMode::Binary)
            .call(host::functions(&lua, &converter, progress)?)?;
        let progress = progress.clone();
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(100_000), move |lua, _| {
            progress.set(host::line(lua).or(progress.line()));
            Ok(VmState::Continue)
        })?;
        Ok(Self { script, memory, converter, notes, lua })
    }

    pub(super) fn list(
        &self,
        objects: impl Iterator<Item = Result<serde_json::Value, ScriptError>>,
    ) -> Result<Table, ScriptError> {
        let list = self.converter.array(&self.lua, 0)?;
        for object in objects {
            list.raw_push(self.converter.to_lua(&self.lua, &object?)?)?;
            if self.lua.used_memory() > self.memory {
                return Err(ScriptError::out_of_memory(self.memory));
            }
        }
        Ok(list)
    }

    pub(super) fn on_object(&self, object: &serde_json::Value) -> Call {
        let result = self.converter.to_lua(&self.lua, object).map_err(ScriptError::from);
        self.finish(result.and_then(|object| self.call("obj", object)), 0, Reader::matches)
    }

    pub(super) fn on_list(&self, resources: Table, aggregate: &Aggregate) -> Call {
        let is_empty = resources.is_empty();
        self.finish(
            self.call("resources", Value::Table(resources)),
            aggregate.body_budget,
            |reader, result| match aggregate.purpose {
                Purpose::Classify => reader.matches(result),
                Purpose::Select => reader.objects(result),
                Purpose::Judge => reader.health(result, is_empty),
            },
        )
    }

    fn call(&self, global: &str, input: Value) -> Result<Value, ScriptError> {
        let chunk = self.lua.load(&self.script.bytecode[..]).set_mode(ChunkMode::Binary).into_function()?;
        let run: Function = self.notes.raw_get("run")?;
        self.lua.set_memory_limit(self.memory)?;
        let result = run.call((chunk, global, input));
        self.lua.set_memory_limit(0)?;
        if self.notes.raw_get("out_of_memory")? || result.as_ref().is_err_and(errors::is_out_of_memory) {
            return Err(ScriptError::out_of_memory(self.memory));
        }
        result.map_err(|error| {
            errors::runtime_error(&error, &self.script.source, self.note("raised").as_deref())
        })
    }

    fn finish(
        &self,
        result: Result<Value, ScriptError>,
        body_budget: usize,
        read: impl FnOnce(&mut Reader, &Table) -> Result<Answer, ScriptError>,
    ) -> Call {
        let mut reader = Reader::new(self.converter.clone(), body_budget);
        let answer = result.and_then(|result| read(&mut reader, &answers::table(result)?));
        let raised = self.note("raised").filter(|_| answer.is_err()).map(|text| format!("error: {text}"));
        let lines = [self.note("printed"), raised, reader.message.map(|text| format!("message: {text}"))];
        let mut output = lines.into_iter().flatten().collect::<Vec<_>>().join("\n");
        output.truncate(output.floor_char_boundary(MAX_OUTPUT_BYTES));
        Call { answer, read_clock: self.notes.raw_get("read_clock").unwrap_or(true), output }
    }

    fn note(&self, name: &str) -> Option<String> {
        let note: Option<mlua::LuaString> = self.notes.raw_get(name).ok()?;
        note.map(|note| note.to_string_lossy())
    }
}
