//! `fairlead dashboard`: a live page on loopback, which reads with the person's own rights and writes nothing.

mod feed;
mod routes;

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::Context;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use self::feed::Feed;
use crate::{connection::Access, output};

#[derive(clap::Args)]
pub struct Options {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(short, long, default_value_t = 8484)]
    port: u16,
    /// Show only this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Show every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    access: Access,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let feed = Arc::new(
        Feed::open(&options.access.open().await?, options.namespace.as_deref(), options.access.shell())
            .await?,
    );
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await;
    let listener = listener
        .with_context(|| format!("port {} cannot be used; choose another with --port", options.port))?;
    output::print(&format!("The dashboard is at http://{}/ until Ctrl-C.\n", listener.local_addr()?))?;
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let feed = feed.clone();
        let service = service_fn(move |request| std::future::ready(routes::answer(&request, &feed)));
        tokio::spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
        );
    }
}
