//! The habits of Go programs' flags, so that existing manifests keep working.

use std::{
    ffi::OsString,
    net::{Ipv4Addr, Ipv6Addr, TcpListener},
};

use anyhow::Context;

/// Rewrites `-flag` as `--flag` for the long flags of `subcommand`.
pub fn accept_single_dashes(
    arguments: impl IntoIterator<Item = OsString>,
    command: &clap::Command,
    subcommand: &str,
) -> Vec<OsString> {
    let mut arguments: Vec<_> = arguments.into_iter().collect();
    let chosen = command
        .find_subcommand(subcommand)
        .filter(|_| arguments.get(1).is_some_and(|first| first == subcommand));
    let Some(chosen) = chosen else { return arguments };
    for argument in arguments.iter_mut().skip(2) {
        let Some(flag) = argument.to_str().and_then(|text| text.strip_prefix('-')) else { continue };
        let name = flag.split('=').next();
        if name == Some("help") || chosen.get_arguments().any(|known| known.get_long() == name) {
            *argument = format!("--{flag}").into();
        }
    }
    arguments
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
    let flag = flag.action(clap::ArgAction::Set).value_parser(parse).value_name("BOOL");
    flag.num_args(0..=1).require_equals(true).default_missing_value("true")
}

/// Listens on `HOST:PORT`, or with `:PORT` on every address. `0` and the empty string mean not at all.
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
