//! Turns Lua's errors into ones that give the line and quote no object.

use mlua::Error;

use crate::script::ScriptError;

const MAX_MESSAGE_BYTES: usize = 512;

impl From<Error> for ScriptError {
    fn from(error: Error) -> Self {
        Self::new(format!("the interpreter failed: {error}"))
    }
}

pub(super) fn is_out_of_memory(error: &Error) -> bool {
    match error {
        Error::CallbackError { cause, .. } => is_out_of_memory(cause),
        Error::RuntimeError(text) => {
            text.lines().next().is_some_and(|line| line.ends_with("not enough memory"))
        }
        error => matches!(error, Error::MemoryError(_)),
    }
}

pub(super) fn syntax_error(error: &Error) -> ScriptError {
    let text = match error {
        Error::SyntaxError { message, .. } => message.clone(),
        other => other.to_string(),
    };
    ScriptError { line: first_line_number(&text), ..ScriptError::new(shortened(without_position(&text))) }
}

/// `raised` is the text that the script last passed to `error` or `assert`.
pub(super) fn runtime_error(error: &Error, source: &str, raised: Option<&str>) -> ScriptError {
    let (text, traceback) = match error {
        Error::CallbackError { cause, traceback } => (cause.to_string(), traceback.clone()),
        Error::RuntimeError(text) => {
            let (text, traceback) = text.rsplit_once("\nstack traceback:").unwrap_or((text, ""));
            (text.to_owned(), traceback.to_owned())
        }
        other => (other.to_string(), String::new()),
    };
    let message = match raised.filter(|raised| text.ends_with(raised)) {
        Some(raised) if source.contains(raised) => raised.to_owned(),
        Some(_) => "it raised an error whose text may quote an object; see `fairlead eval` or the debug log"
            .to_owned(),
        None => without_foreign_quotes(without_position(&text), source),
    };
    let line = first_line_number(text.get(..16).unwrap_or(&text)).or_else(|| first_line_number(&traceback));
    ScriptError { line, ..ScriptError::new(shortened(&message)) }
}

fn first_line_number(text: &str) -> Option<u32> {
    text.split("script:").skip(1).find_map(|rest| rest.split_once(':')?.0.parse().ok())
}

fn without_position(mut text: &str) -> &str {
    while let Some(rest) = text.strip_prefix("script:").or(text.strip_prefix("library:")) {
        text = rest.split_once(": ").map_or(rest, |(_, message)| message);
    }
    text
}

/// Cuts the text at the first quotation that is not from the script. Lua's library quotes some arguments, such as a
/// date's format, and an argument may come from an object.
fn without_foreign_quotes(text: &str, source: &str) -> String {
    let is_safe = |quoted: &str| {
        quoted.len() <= 2 || source.contains(quoted) || ["evaluate", "for iterator", "for"].contains(&quoted)
    };
    let mut parts = text.split('\'');
    let mut safe = parts.next().unwrap_or_default().to_owned();
    while let Some(quoted) = parts.next() {
        if !is_safe(quoted) {
            return format!("{safe}'...'{}", wrong_type(text).unwrap_or_default());
        }
        safe += &format!("'{quoted}'{}", parts.next().unwrap_or_default());
    }
    safe
}

/// An ending such as ` (string expected, got nil)`.
fn wrong_type(text: &str) -> Option<&str> {
    const TYPES: [&str; 7] = ["nil", "no value", "boolean", "number", "string", "table", "function"];
    let ending = &text[text.rfind(" (")?..];
    let (expected, got) = ending[2..].strip_suffix(')')?.split_once(" expected, got ")?;
    (TYPES.contains(&expected) && TYPES.contains(&got)).then_some(ending)
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned()
}
