//! Compiles and runs CEL rules.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, Program};
use serde_json::Value;

use super::ScriptError;

static STANDARD_ENV: LazyLock<Arc<Env>> =
    LazyLock::new(|| Arc::new(Env::stdlib().with_optional_support(false)));

pub(super) fn compile(rule: &str) -> Result<Program, ScriptError> {
    let compiled =
        catch_unwind(|| STANDARD_ENV.compile(rule)).map_err(|_| ScriptError::new("it is not valid CEL"))?;
    compiled.map_err(|errors| {
        let first = errors.errors.into_iter().next();
        let line = first.as_ref().and_then(|error| u32::try_from(error.pos.0).ok()).filter(|line| *line > 0);
        ScriptError { line, ..ScriptError::new(first.map(|error| error.msg).unwrap_or_default()) }
    })
}

/// Anything but `true` counts as false.
pub(super) fn any_accepts<'a>(rules: impl IntoIterator<Item = &'a Program>, object: &Value) -> bool {
    let mut context = Context::with_env(STANDARD_ENV.clone());
    context.add_variable_from_value("resource", convert(object));
    let accepts = |rule: &Program| matches!(rule.execute(&context), Ok(cel::Value::Bool(true)));
    rules.into_iter().any(|rule| catch_unwind(AssertUnwindSafe(|| accepts(rule))).unwrap_or(false))
}

/// serde would make unsigned integers of most numbers, and `resource.spec.replicas + 1` would fail.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(boolean) => cel::Value::Bool(*boolean),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.as_str(), convert(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
