//! Rewrites a script's text for the two differences from gopher-lua that the prelude cannot hide. Lines keep
//! their numbers.
//!
//! - In 5.1 an unknown escape such as `\.` is just its character. In 5.2 it is an error, or means something else.
//! - 5.2's `..` rounds a number to 14 digits. So `a .. b` becomes `a + J .. J .. b`, where the metamethods of
//!   the prelude's value `J` turn a number beside it into exact text. Only `+` binds more tightly than `..` and
//!   no more tightly than any arithmetic in `a`.

const JOINER: &str = "__fairlead_joiner";

pub(super) fn translate(source: &str, exact_numbers: bool) -> String {
    let mut rest = source.strip_prefix('\u{feff}').unwrap_or(source);
    let mut out = if exact_numbers { format!("local {JOINER} = ...; ") } else { String::new() };
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' | '\'' => {
                rest = copy_string(rest, first, &mut out);
                continue;
            }
            '.' if exact_numbers && rest.starts_with("..") && !rest.starts_with("...") => {
                out.push_str(&format!(" + {JOINER} .. {JOINER} .. "));
                rest = &rest[2..];
                continue;
            }
            '.' if rest.starts_with("...") => 3,
            '-' if rest.starts_with("--") => {
                2 + long_bracket(&rest[2..])
                    .unwrap_or_else(|| rest[2..].find(['\n', '\r']).unwrap_or(rest.len() - 2))
            }
            '[' => long_bracket(rest).unwrap_or(1),
            _ => first.len_utf8(),
        };
        out.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    out
}

/// The length of the `[==[ ... ]==]` that `text` starts with.
fn long_bracket(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('[')?;
    let level = inside.len() - inside.trim_start_matches('=').len();
    let body = inside[level..].strip_prefix('[')?;
    let close = format!("]{}]", "=".repeat(level));
    Some(body.find(&close).map_or(text.len(), |end| end + 2 * close.len()))
}

/// Copies the string literal that `text` starts with, dropping the backslash of unknown escapes. Returns the rest.
fn copy_string<'a>(text: &'a str, quote: char, out: &mut String) -> &'a str {
    let mut characters = text.chars();
    out.extend(characters.next());
    while let Some(character) = characters.next() {
        if character == '\\' {
            let escaped = characters.next();
            if escaped.is_some_and(|c| c.is_ascii_digit() || "abfnrtv\\\"'\n\r".contains(c)) {
                out.push('\\');
            }
            out.extend(escaped);
            continue;
        }
        out.push(character);
        if character == quote {
            break;
        }
    }
    characters.as_str()
}

#[cfg(test)]
mod tests {
    use fairlead_strategies::{edited_text, fuzz_parser};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn whatever_lua_can_read_it_can_read_after_translation_on_the_same_lines() {
        let inputs = edited_text(&[
            "local a = 'x' .. 1 -- ..\nreturn a .. [[\n..]] .. #a, 0x1p2",
            "return (1 .. 2):len() .. f{...}",
        ]);
        fuzz_parser(inputs, |text| {
            let compiles = |source: &str| mlua::Lua::new().load(source).into_function().is_ok();
            for translated in [translate(text, false), translate(text, true)] {
                assert_eq!(translated.matches('\n').count(), text.matches('\n').count());
                assert!(!compiles(text) || compiles(&translated), "{translated}");
            }
            compiles(text)
        });
    }

    proptest! {
        #![proptest_config(fairlead_strategies::seeded())]

        #[test]
        fn an_unknown_escape_stands_for_its_character(text in "[a-z.%-]{0,8}", exact_numbers in any::<bool>()) {
            let escaped = text.replace('.', r"\.").replace('%', r"\%").replace('z', r"\z");
            let translated = translate(&format!("return '{escaped}'"), exact_numbers);
            let lua = mlua::Lua::new();
            let returned: String = lua.load(translated.as_str()).into_function().unwrap().call(()).unwrap();
            prop_assert_eq!(returned, text);
        }
    }
}
