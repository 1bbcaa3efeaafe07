use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use serde_json::json;

use super::*;
use crate::reply::parse_retry_after;

/// A registry on loopback that is also its own token service.
struct Mock {
    image: Image,
    /// The path and query of each request.
    requests: Arc<Mutex<Vec<String>>>,
}

struct Request {
    host: String,
    path: String,
    token: Option<String>,
}

impl Mock {
    fn start(mut answer: impl FnMut(&Request) -> String + Send + 'static) -> Self {
        fairlead_runtime::install_crypto_provider();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let mock = Self { image: Image::new(&format!("{host}/web"), "1").unwrap(), requests: Arc::default() };
        let requests = mock.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(stream.try_clone().unwrap());
                // The first connection tries HTTPS.
                if !reader.fill_buf().is_ok_and(|start| start.starts_with(b"GET")) {
                    continue;
                }
                let head = Vec::from_iter(reader.lines().map_while(Result::ok).take_while(|l| !l.is_empty()));
                let path = head[0].split(' ').nth(1).unwrap().to_owned();
                let token = head.iter().find_map(|line| line.strip_prefix("authorization: Bearer "));
                requests.lock().push(path.clone());
                let request = Request { host: host.clone(), path, token: token.map(str::to_owned) };
                _ = stream.write_all(answer(&request).as_bytes());
            }
        });
        mock
    }

    async fn tags(&self) -> Result<Vec<String>, RegistryError> {
        Registries::default().tags(&self.image, &Access { plain_http: true, ..Access::default() }).await
    }

    fn token_requests(&self) -> Vec<String> {
        self.requests.lock().iter().filter(|path| path.starts_with("/token")).cloned().collect()
    }
}

fn reply(status: u16, header: &str, body: &str) -> String {
    let header = if header.is_empty() { String::new() } else { format!("{header}\r\n") };
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{header}\r\n{body}",
        body.len()
    )
}

fn challenge(request: &Request, parameters: &str) -> String {
    reply(401, &format!("www-authenticate: Bearer realm=\"http://{}/token\"{parameters}", request.host), "")
}

fn grant(token: &str) -> String {
    reply(200, "", &json!({ "token": token }).to_string())
}

/// The tags 1, 2 and 3, one to a page.
fn page(request: &Request) -> String {
    let tag = request.path.split_once("last=").map_or(1, |(_, last)| last.parse::<u32>().unwrap() + 1);
    let link =
        if tag < 3 { format!("link: </v2/web/tags/list?last={tag}>; rel=\"next\"") } else { String::new() };
    reply(200, &link, &json!({ "tags": [tag.to_string()] }).to_string())
}

#[tokio::test]
async fn one_token_with_the_challenges_scope_serves_every_page() {
    for (parameters, query) in [
        (
            r#",service="acr",scope="repository:web:metadata_read""#,
            "scope=repository%3Aweb%3Ametadata_read&service=acr",
        ),
        (r#",scope="a b""#, "scope=a&scope=b"),
        (r#",scope="""#, "scope=repository%3Aweb%3Apull"),
        ("", "scope=repository%3Aweb%3Apull"),
    ] {
        let mock = Mock::start(move |request| match request.token {
            _ if request.path.starts_with("/token") => grant("good"),
            None => challenge(request, parameters),
            Some(_) => page(request),
        });
        assert_eq!(mock.tags().await.unwrap(), ["1", "2", "3"]);
        assert_eq!(mock.token_requests(), [format!("/token?{query}")]);
        assert_eq!(mock.requests.lock().len(), 5, "a challenge, a token and three pages");
    }
}

#[tokio::test]
async fn a_token_that_expires_during_a_listing_is_renewed() {
    let mut tokens = ["first", "second"].into_iter();
    let mock = Mock::start(move |request| match request.token.as_deref() {
        _ if request.path.starts_with("/token") => grant(tokens.next().unwrap()),
        Some("first") if !request.path.ends_with("last=2") => page(request),
        Some("second") => page(request),
        _ => challenge(request, ""),
    });
    assert_eq!(mock.tags().await.unwrap(), ["1", "2", "3"]);
    assert_eq!(mock.token_requests().len(), 2);
}

#[tokio::test]
async fn a_refused_token_is_not_asked_for_again_and_the_remedy_names_the_callers_field() {
    let mock = Mock::start(|request| match request.path.starts_with("/token") {
        true => grant("useless"),
        false => challenge(request, ""),
    });
    assert_eq!(
        mock.tags().await.unwrap_err().explain("spec.login"),
        "the registry answered 401 Unauthorized; check that spec.login names a Secret whose login may read the repository"
    );
    assert_eq!(mock.token_requests().len(), 1);
}

#[tokio::test]
async fn a_listing_waits_out_a_short_retry_after_and_goes_on_from_the_same_page() {
    let mut limited_at = None;
    let mock = Mock::start(move |request| {
        let is_limited = request.path.ends_with("last=1")
            && limited_at.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(1);
        if is_limited { reply(429, "retry-after: 1", "") } else { page(request) }
    });
    assert_eq!(mock.tags().await.unwrap(), ["1", "2", "3"]);
    assert_eq!(mock.requests.lock().len(), 4);
}

#[tokio::test]
async fn a_long_or_repeated_retry_after_ends_the_listing_and_reaches_the_caller() {
    for (seconds, requests) in [(120, 1), (0, 1 + PAUSES_PER_PAGE)] {
        let mock = Mock::start(move |_| reply(429, &format!("retry-after: {seconds}"), ""));
        assert_eq!(mock.tags().await.unwrap_err().retry_after(), Some(Duration::from_secs(seconds)));
        assert_eq!(mock.requests.lock().len(), requests);
    }
    let busy_token_service = Mock::start(|request| match request.path.starts_with("/token") {
        true => reply(503, "retry-after: 60", ""),
        false => challenge(request, ""),
    });
    assert_eq!(busy_token_service.tags().await.unwrap_err().retry_after(), Some(Duration::from_secs(60)));
}

#[test]
fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
    let now = "2030-01-01T00:00:00Z".parse().unwrap();
    for (text, seconds) in [
        ("90", Some(90)),
        ("Tue, 01 Jan 2030 00:02:00 GMT", Some(120)),
        ("Mon, 31 Dec 2029 00:00:00 GMT", Some(0)),
        ("18446744073709551615", Some(3600)),
        ("-1", None),
        ("soon", None),
    ] {
        assert_eq!(parse_retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
    }
}

/// Lists a repository whose only page has `tags` tags, and is padded to `bytes` bytes.
async fn count_listed_tags(tags: usize, bytes: usize) -> Result<usize, RegistryError> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let image = Image::new(&format!("{}/web", listener.local_addr().unwrap()), "1").unwrap();
    std::thread::spawn(move || {
        let page = json!({ "tags": vec!["1"; tags] }).to_string();
        // The first connection tries HTTPS.
        listener.accept()?.0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        let mut stream = listener.accept()?.0;
        _ = stream.read(&mut [0; 4096])?;
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {bytes}\r\n\r\n{page}")?;
        std::io::copy(&mut std::io::repeat(b' ').take((bytes - page.len()) as u64), &mut stream)
    });
    let access = Access { plain_http: true, ..Access::default() };
    Registries::default().tags(&image, &access).await.map(|tags| tags.len())
}

#[tokio::test]
async fn a_listing_is_read_up_to_its_limits_and_an_endless_one_no_further() {
    fairlead_runtime::install_crypto_provider();
    assert_eq!(count_listed_tags(MAX_TAGS, MAX_REPLY_BYTES).await, Ok(MAX_TAGS));
    assert_eq!(
        count_listed_tags(MAX_TAGS * 10, MAX_REPLY_BYTES).await,
        Err(RegistryError::TooManyTags(MAX_TAGS))
    );
    assert_eq!(count_listed_tags(1, 1 << 40).await, Err(RegistryError::TooLarge(Server::Registry)));
}
