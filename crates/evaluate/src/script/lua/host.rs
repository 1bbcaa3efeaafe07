//! The Rust functions that `prelude.lua` calls.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use mlua::{IntoLua, Lua, LuaString, Table, Value, chunk::ChunkMode};
use serde_json::Value as Json;

use super::{
    SCRIPT_CHUNK_NAME, bytecode,
    convert::{Converter, Strictness, number_text},
};
use crate::script::Progress;

static STRINGS: LazyLock<mlua::Result<Vec<u8>>> =
    LazyLock::new(|| bytecode("=library", include_str!("strings.lua")));

/// The current line of the user's script, skipping the frames of library functions.
pub(super) fn line(lua: &Lua) -> Option<u32> {
    let at = |level| {
        lua.inspect_stack(level, |frame| {
            frame.current_line().filter(|_| frame.source().source.as_deref() == Some(SCRIPT_CHUNK_NAME))
        })
    };
    (0..8).map_while(at).flatten().next().and_then(|line| u32::try_from(line).ok())
}

/// The table that the prelude receives as `host`.
pub(super) fn functions(lua: &Lua, converter: &Converter, progress: &Progress) -> mlua::Result<Table> {
    let host = lua.create_table()?;
    let converter = converter.clone();
    let progress = progress.clone();
    host.raw_set("number_text", lua.create_function(|_, number: f64| Ok(number_text(number)))?)?;
    let note_line = move |lua: &Lua, ()| {
        progress.set(line(lua));
        Ok(())
    };
    host.raw_set("note_line", lua.create_function(note_line)?)?;
    // Most calls need no module, so each is built on demand.
    let module = move |lua: &Lua, name: String| match name.as_str() {
        "base64" => base64(lua).map(Some),
        "json" => json(lua, &converter).map(Some),
        "strings" => strings(lua).map(Some),
        _ => Ok(None),
    };
    host.raw_set("module", lua.create_function(module)?)?;
    Ok(host)
}

/// The value, or `nil` and a message.
fn or_message(lua: &Lua, outcome: Result<impl IntoLua, String>) -> mlua::Result<mlua::MultiValue> {
    match outcome {
        Ok(value) => lua.pack_multi(value),
        Err(message) => lua.pack_multi((Value::Nil, message)),
    }
}

fn base64(lua: &Lua) -> mlua::Result<Table> {
    let encode = lua.create_function(|_, text: LuaString| Ok(BASE64_STANDARD.encode(text.as_bytes())))?;
    let decode = lua.create_function(|lua, text: LuaString| {
        let unwrapped: Vec<_> =
            text.as_bytes().iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
        let bytes = BASE64_STANDARD.decode(unwrapped).map_err(|_| "the text is not base64".to_owned());
        or_message(lua, bytes.map(mlua::BString::from))
    })?;
    lua.create_table_from([("encode", encode), ("decode", decode)])
}

fn json(lua: &Lua, converter: &Converter) -> mlua::Result<Table> {
    let writer = |write: fn(&Json) -> Option<String>| {
        let converter = converter.clone();
        lua.create_function(move |lua, value: Value| {
            let text = converter.to_json(&value, Strictness::Strict).and_then(|mut json| {
                json.sort_all_objects();
                write(&json).ok_or("this value".to_owned())
            });
            or_message(lua, text.map_err(|what| format!("cannot encode {what}")))
        })
    };
    let reader = |read: fn(&[u8]) -> Option<Json>, format: &'static str| {
        let converter = converter.clone();
        lua.create_function(move |lua, text: LuaString| {
            let value = read(&text.as_bytes()).map(|json| converter.to_lua(lua, &json)).transpose()?;
            or_message(lua, value.ok_or_else(|| format!("the text is not valid {format}")))
        })
    };
    lua.create_table_from([
        ("encode", writer(|json| Some(json.to_string()))?),
        ("toYAML", writer(|json| serde_saphyr::to_string(json).ok())?),
        ("decode", reader(|text| serde_json::from_slice(text).ok(), "JSON")?),
        (
            "fromYAML",
            reader(
                |text| {
                    serde_saphyr::from_slice_with_options(
                        text,
                        serde_saphyr::options! { legacy_octal_numbers: true },
                    )
                    .ok()
                },
                "YAML",
            )?,
        ),
    ])
}

fn strings(lua: &Lua) -> mlua::Result<Table> {
    /// Go changes the case of one character at a time, so `ß` stays as it is.
    fn single(original: char, mut changed: impl ExactSizeIterator<Item = char>) -> char {
        if changed.len() == 1 { changed.next().unwrap_or(original) } else { original }
    }
    let rune = |code: f64| char::from_u32(code as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
    let unicode = lua.create_table_from([
        ("text", lua.create_function(move |_, code| Ok(rune(code).to_string()))?),
        (
            "upper",
            lua.create_function(move |_, code| Ok(single(rune(code), rune(code).to_uppercase()) as u32))?,
        ),
        (
            "lower",
            lua.create_function(move |_, code| Ok(single(rune(code), rune(code).to_lowercase()) as u32))?,
        ),
        ("is_space", lua.create_function(move |_, code| Ok(rune(code).is_whitespace()))?),
        (
            "is_word",
            lua.create_function(move |_, code| Ok(rune(code).is_alphanumeric() || rune(code) == '_'))?,
        ),
    ])?;
    lua.load(STRINGS.as_deref().map_err(Clone::clone)?).set_mode(ChunkMode::Binary).call(unicode)
}
