use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc,
};

use fairlead_runtime::Timeouts;
use fairlead_testkit::Scratch;

use super::*;

const REPLY: &str = r#"{"status":"success","data":{"resultType":"scalar","result":[1,"0"]}}"#;

/// A server that sends a good reply, padded with spaces to `bytes`. The receiver gets the head of each request.
fn serve(bytes: usize) -> (PrometheusServer, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let (heads, received) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            _ = heads.send(Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n"));
            _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {bytes}\r\n\r\n{REPLY}"
            );
            _ = std::io::copy(&mut std::io::repeat(b' ').take((bytes - REPLY.len()) as u64), &mut stream);
        }
    });
    (server, received)
}

async fn query_up(server: &PrometheusServer) -> Result<Value, String> {
    fairlead_runtime::install_crypto_provider();
    // No Secret is read, so the hub is never asked.
    let config = kube::Config::new(server.url.as_str().parse().unwrap());
    let hub = Cluster::connect(config, Timeouts::default()).await.unwrap();
    let query = Query { text: "up".into(), time: None };
    Prometheus::new([("main".into(), server.clone())].into()).query("main", &query, &hub).await
}

#[tokio::test]
async fn a_reply_is_read_up_to_its_limit_and_an_endless_one_no_further() {
    assert_eq!(query_up(&serve(MAX_REPLY_BYTES).0).await.unwrap()["status"], "success");
    for bytes in [MAX_REPLY_BYTES + 1, 1 << 40] {
        assert_eq!(query_up(&serve(bytes).0).await.unwrap_err(), "the result is over 1 MiB; aggregate it");
    }
}

#[tokio::test]
async fn credentials_become_headers_and_no_error_quotes_them() {
    let (mut server, heads) = serve(REPLY.len());
    let mut with = async |files: &[(&str, &str)]| {
        let scratch = Scratch::new().unwrap();
        files.iter().for_each(|(name, text)| _ = scratch.write(name, text).unwrap());
        server.credentials = Some(CredentialSource::Directory(scratch.path("")));
        query_up(&server).await.map(|_| heads.try_iter().last().unwrap())
    };
    let head = with(&[("token", "s3cret\r\n"), ("header.X-Scope-OrgID", "shop\n"), ("namespace", "x")])
        .await
        .unwrap();
    let lines = Vec::from_iter(head.lines());
    assert!(
        lines.contains(&"authorization: Bearer s3cret") && lines.contains(&"x-scope-orgid: shop"),
        "{head}"
    );
    let head = with(&[("username", "kim\n"), ("password", "pa ss\n")]).await.unwrap();
    assert!(head.contains("authorization: Basic a2ltOnBhIHNz"), "{head}");

    for (files, expected) in [
        (&[("token", "s3cret\nmore")][..], "token is not fit for an HTTP header"),
        (&[("token", "\u{feff}s3cret")], "token is not fit for an HTTP header"),
        (&[("token", "s3cret"), ("username", "kim")], "both a token and a username"),
        (&[("password", "s3cret")], "a password and no username"),
        (&[("ca.crt", "s3cret")], "no valid certificate"),
        (&[("Token", "s3cret")], "none of the keys"),
    ] {
        let error = with(files).await.unwrap_err();
        assert!(error.contains(expected) && !error.contains("s3cret"), "{error}");
    }
}
