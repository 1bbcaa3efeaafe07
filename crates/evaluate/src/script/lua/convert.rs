//! Converts JSON to Lua and back. An object that a script does not edit comes back unchanged, except for its nulls.

use mlua::{Lua, Table, Value};
use serde_json::{Map, Number, Value as Json};

/// The largest integer that a double is sure to hold.
const MAX_EXACT_INTEGER: u64 = 1 << 53;
const MAX_DEPTH: usize = 200;

/// Converts values, and keeps in side tables what a Lua table cannot represent.
#[derive(Clone)]
pub(super) struct Converter {
    /// The tables that were arrays, so that an empty one does not come back as an object.
    arrays: Table,
    /// For each table, the exact digits of the integers in it that are too large for a double.
    rounded: Table,
}

/// What to make of a table that is neither a plain array nor a plain object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    /// Holes become nulls, and an array loses its other keys.
    Lenient,
    /// Holes and mixed keys are errors, and an empty table is an array.
    Strict,
}

impl Converter {
    pub(super) fn new(lua: &Lua) -> mlua::Result<Self> {
        let weak = lua.create_table_from([("__mode", "k")])?;
        let arrays = lua.create_table()?;
        let rounded = lua.create_table()?;
        arrays.set_metatable(Some(weak.clone()))?;
        rounded.set_metatable(Some(weak))?;
        Ok(Self { arrays, rounded })
    }

    pub(super) fn array(&self, lua: &Lua, capacity: usize) -> mlua::Result<Table> {
        let array = lua.create_table_with_capacity(capacity, 0)?;
        self.arrays.raw_set(&array, true)?;
        Ok(array)
    }

    pub(super) fn to_lua(&self, lua: &Lua, json: &Json) -> mlua::Result<Value> {
        Ok(match json {
            Json::Null => Value::Nil,
            Json::Bool(boolean) => Value::Boolean(*boolean),
            Json::Number(number) => Value::Number(number.as_f64().unwrap_or(f64::NAN)),
            Json::String(text) => Value::String(lua.create_string(text)?),
            Json::Array(items) => {
                let array = self.array(lua, items.len())?;
                for (index, item) in (1..).zip(items.iter().filter(|item| !item.is_null())) {
                    self.put(lua, &array, index, item)?;
                }
                Value::Table(array)
            }
            Json::Object(fields) => {
                let object = lua.create_table_with_capacity(0, fields.len())?;
                fields.iter().try_for_each(|(key, value)| self.put(lua, &object, key.as_str(), value))?;
                Value::Table(object)
            }
        })
    }

    fn put(&self, lua: &Lua, table: &Table, key: impl mlua::IntoLua + Copy, json: &Json) -> mlua::Result<()> {
        if json.as_i64().map(i64::unsigned_abs).or(json.as_u64()).is_some_and(|size| size > MAX_EXACT_INTEGER)
        {
            let digits =
                self.rounded.raw_get::<Option<Table>>(table)?.map_or_else(|| lua.create_table(), Ok)?;
            digits.raw_set(key, json.to_string())?;
            self.rounded.raw_set(table, digits)?;
        }
        match json {
            Json::String(text) => table.raw_set(key, text.as_str()),
            _ => table.raw_set(key, self.to_lua(lua, json)?),
        }
    }

    /// The error names the part of the value that JSON cannot hold.
    pub(super) fn to_json(&self, value: &Value, strictness: Strictness) -> Result<Json, String> {
        self.write(value, strictness, 0)
    }

    fn write(&self, value: &Value, strictness: Strictness, depth: usize) -> Result<Json, String> {
        match value {
            Value::Boolean(boolean) => Ok((*boolean).into()),
            Value::String(text) => Ok(text.to_string_lossy().into()),
            Value::Integer(whole) => Ok((*whole).into()),
            Value::Number(number) => {
                Number::from_f64(*number).map(Json::from).ok_or("a number that is not finite".into())
            }
            Value::Table(_) if depth > MAX_DEPTH => {
                Err(format!("a table that holds itself or nests over {MAX_DEPTH} deep"))
            }
            Value::Table(table) => self.write_table(table, strictness, depth + 1),
            other if strictness == Strictness::Strict && !other.is_nil() => {
                Err(format!("a {}", other.type_name()))
            }
            _ => Ok(Json::Null),
        }
    }

    fn write_table(&self, table: &Table, strictness: Strictness, depth: usize) -> Result<Json, String> {
        let failed = |error: mlua::Error| error.to_string();
        let rounded: Option<Table> = self.rounded.raw_get(table).map_err(failed)?;
        let mut items = Vec::new();
        let mut fields = Map::new();
        let mut count = 0;
        for pair in table.pairs::<Value, Value>() {
            let (key, value) = pair.map_err(failed)?;
            let digits = rounded.as_ref().and_then(|rounded| rounded.raw_get::<Option<String>>(&key).ok()?);
            let exact = digits.and_then(|digits| digits.parse::<Number>().ok());
            let json = match exact.filter(|exact| exact.as_f64() == number(&value)) {
                Some(exact) => exact.into(),
                None => self.write(&value, strictness, depth)?,
            };
            count += 1;
            match (&key, index(&key)) {
                (_, Some(index)) if index > items.len() + (1 << 24) => {
                    return Err("an array that is mostly holes".into());
                }
                (_, Some(index)) => {
                    items.resize(items.len().max(index), Json::Null);
                    items[index - 1] = json;
                }
                (Value::String(key), _) => _ = fields.insert(key.to_string_lossy(), json),
                _ if strictness == Strictness::Strict => {
                    return Err("a table with a key that is no string or index".into());
                }
                _ => fields.extend(number(&key).map(|key| (number_text(key), json))),
            }
        }
        if strictness == Strictness::Strict
            && !items.is_empty()
            && (items.len() != count || !fields.is_empty())
        {
            return Err("an array with holes or other keys".into());
        }
        let was_array = || strictness == Strictness::Strict || self.arrays.raw_get(table).unwrap_or(false);
        Ok(if !items.is_empty() || (fields.is_empty() && was_array()) { items.into() } else { fields.into() })
    }
}

/// The key as a position in an array, counting from 1.
pub(super) fn index(key: &Value) -> Option<usize> {
    key.as_integer().and_then(|index| usize::try_from(index).ok()).filter(|index| *index > 0)
}

/// Formats a number as Go does: whole numbers in full, and others in the fewest digits that are exact.
pub(super) fn number_text(number: f64) -> String {
    let size = number.abs();
    if number.fract() == 0.0 && size < 2f64.powi(63) {
        return (number as i64).to_string();
    }
    if number.is_nan() {
        return "NaN".to_owned();
    }
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_number().or(value.as_integer().map(|whole| whole as f64))
}
