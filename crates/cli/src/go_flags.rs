//! Accepts flags as Go programs do, so that existing manifests keep working.

use std::{
    ffi::OsString,
    net::{Ipv4Addr, Ipv6Addr, TcpListener},
    time::Duration,
};

use anyhow::Context;

/// Rewrites `-flag` and `--a_flag` as `--flag` and `--a-flag`, for the long flags of these subcommands.
pub fn accept_go_spellings(
    arguments: impl IntoIterator<Item = OsString>,
    command: &clap::Command,
    subcommands: &[&str],
) -> Vec<OsString> {
    let mut arguments: Vec<_> = arguments.into_iter().collect();
    let chosen = subcommands.iter().find(|name| arguments.get(1).is_some_and(|first| first == **name));
    let Some(chosen) = chosen.and_then(|name| command.find_subcommand(name)) else { return arguments };
    let known = chosen
        .get_arguments()
        .flat_map(|flag| flag.get_all_aliases().into_iter().flatten().chain(flag.get_long()));
    let known: Vec<_> = known.chain(["help"]).collect();
    for argument in arguments.iter_mut().skip(2) {
        let Some(flag) = argument.to_str().and_then(|text| text.strip_prefix('-')) else { continue };
        let flag = flag.strip_prefix('-').unwrap_or(flag);
        let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
        let name = name.replace('_', "-");
        if known.contains(&name.as_str()) {
            *argument = format!("--{name}{value}").into();
        }
    }
    arguments
}

/// Reads a positive duration such as `1m30s`, of at most a year.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = fairlead_api::fleet::Span(text.to_owned()).duration();
    parsed.filter(|parsed| !parsed.is_zero()).ok_or("write a duration above zero, such as 30s or 1h30m")
}

/// Makes a boolean flag take `--flag`, `--flag=true` and `--flag=false`, in all of Go's spellings.
pub fn booleans_take_values(flag: clap::Arg) -> clap::Arg {
    if !matches!(flag.get_action(), clap::ArgAction::SetTrue) {
        return flag;
    }
    let parse = |text: &str| match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("write true or false"),
    };
    let flag = if flag.get_default_values().is_empty() { flag.default_value("false") } else { flag };
    let flag = flag.action(clap::ArgAction::Set).value_parser(parse).value_name("BOOL");
    flag.num_args(0..=1).require_equals(true).default_missing_value("true")
}

/// Listens on `HOST:PORT`, or with `:PORT` on every address. `0` and the empty string turn the listener off.
pub fn listen(flag: &str, address: &str) -> anyhow::Result<Option<TcpListener>> {
    let listener = match address.strip_prefix(':').map(str::parse::<u16>) {
        _ if address == "0" || address.is_empty() => return Ok(None),
        Some(Ok(port)) => TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
            .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))),
        _ => TcpListener::bind(address),
    };
    listener
        .map(Some)
        .with_context(|| format!("{flag} cannot listen on {address:?}; it takes a free HOST:PORT or :PORT"))
}
