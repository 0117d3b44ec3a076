//! Talking to the hub: what it says about a file, its bytes, and when to ask again.

use std::time::{Duration, SystemTime};
use std::{fs, thread};

use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use super::hub::{Repository, is_on, setting};
use crate::notes::note;

const REDIRECTS: u32 = 10;
/// The pauses after failures in a row, unless the server names its own.
const PAUSES_MS: [u64; 3] = [250, 500, 1000];
/// How often, and for how long at a time, a server may ask for patience.
const ASKED_PAUSES: usize = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// Why an attempt failed.
pub(super) enum Failure {
    Final(String),
    /// Worth another attempt, perhaps after the pause that the server asked for.
    Passing(String, Option<Duration>),
    /// It stopped early, but further on than ever before.
    Progressed,
}

/// What the hub says about a file.
pub(super) struct About {
    pub commit: Option<String>,
    /// The name of its content, or `None` if there is no such file.
    pub etag: Option<String>,
    pub size: Option<u64>,
}

pub(super) struct Client<'a> {
    agent: Agent,
    repository: &'a Repository,
    file: &'a str,
    token: Option<String>,
}

/// Repeats `attempt` until it succeeds or there is no more hope.
pub(super) fn persistently<T>(mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, String> {
    let (mut failures, mut asked) = (0, 0);
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Progressed) => (failures, asked) = (0, 0),
            Err(Failure::Passing(problem, Some(pause))) if pause > LONGEST_PAUSE || asked == ASKED_PAUSES => {
                return Err(format!("{problem}; try again in {} s", pause.as_secs()));
            }
            Err(Failure::Passing(problem, Some(pause))) => {
                note(format!("{problem}; waiting {} s, as it asks", pause.as_secs()));
                thread::sleep(pause);
                asked += 1;
            }
            Err(Failure::Passing(_, None)) if failures < PAUSES_MS.len() => {
                thread::sleep(Duration::from_millis(PAUSES_MS[failures]));
                failures += 1;
            }
            Err(Failure::Final(problem) | Failure::Passing(problem, None)) => return Err(problem),
        }
    }
}

impl<'a> Client<'a> {
    pub fn new(repository: &'a Repository, file: &'a str) -> Self {
        let (hub, timeout) = (&repository.hub, Some(repository.hub.timeout));
        let config = Agent::config_builder()
            .user_agent(concat!("omega/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(REDIRECTS)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout);
        let token = setting("HF_TOKEN").or_else(|| fs::read_to_string(&hub.token_file).ok());
        let token = token.map(|token| token.trim().to_owned());
        let token = token.filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
        Self { agent: config.build().new_agent(), repository, file, token }
    }

    pub fn about(&self) -> Result<About, Failure> {
        let (mut url, mut commit) = (self.url(&self.repository.revision), None);
        for _ in 0..REDIRECTS {
            // The hub describes a large file in the redirect to where it is stored.
            let request = self.agent.head(&url).config().max_redirects(0).build();
            let response = self.authorised(request, &url).call().map_err(|error| self.unreachable(&error))?;
            let header = |name| header(&response, name).map(String::from);
            commit = header("x-repo-commit").or(commit);
            let (etag, size) = match (response.status().as_u16(), header("x-linked-etag"), header("location"))
            {
                (404, ..) => return Ok(About { commit, etag: None, size: None }),
                (200..300, linked, _) => {
                    (linked.or(header("etag")), header("x-linked-size").or(header("content-length")))
                }
                (300..400, Some(linked), _) => (Some(linked), header("x-linked-size")),
                (300..400, None, Some(place)) => {
                    url = if place.starts_with('/') { format!("{}{place}", origin(&url)) } else { place };
                    continue;
                }
                _ => return Err(self.refusal(&response)),
            };
            let etag = Some(etag.unwrap_or_default().trim_start_matches("W/").trim_matches('"').into());
            return Ok(About { commit, etag, size: size.and_then(|size| size.parse().ok()) });
        }
        Err(Failure::Final(format!("{} redirects {} for ever", self.repository.hub.endpoint, self.file)))
    }

    /// The file's bytes, and the position of the first: `start`, or 0 from a server that takes no ranges.
    pub fn bytes_from(&self, commit: &str, start: u64) -> Result<(Body, u64), Failure> {
        let url = self.url(commit);
        let mut request = self.authorised(self.agent.get(&url), &url);
        if start > 0 {
            request = request.header("range", format!("bytes={start}-"));
        }
        let response = request.call().map_err(|error| match self.unreachable(&error) {
            // It answered a moment ago.
            Failure::Final(problem) => Failure::Passing(problem, None),
            other => other,
        })?;
        let range = header(&response, "content-range").unwrap_or_default();
        match response.status().as_u16() {
            200 => Ok((response.into_body(), 0)),
            206 if range.starts_with(&format!("bytes {start}-")) => Ok((response.into_body(), start)),
            206 | 416 if start > 0 => self.bytes_from(commit, 0),
            _ => Err(self.refusal(&response)),
        }
    }

    pub fn silence(&self) -> String {
        let hub = &self.repository.hub;
        format!("{} sent nothing of {} for {:?}", hub.endpoint, self.file, hub.timeout)
    }

    fn url(&self, revision: &str) -> String {
        let Repository { hub, name, .. } = self.repository;
        let file: Vec<_> = self.file.split('/').map(percent_encoded).collect();
        format!(
            "{}/{name}/resolve/{}/{}",
            hub.endpoint.trim_end_matches('/'),
            percent_encoded(revision),
            file.join("/")
        )
    }

    /// The token goes only to the endpoint itself.
    fn authorised<B>(&self, request: RequestBuilder<B>, url: &str) -> RequestBuilder<B> {
        match self.token.as_ref().filter(|_| origin(url) == origin(&self.repository.hub.endpoint)) {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn unreachable(&self, error: &ureq::Error) -> Failure {
        let (endpoint, file) = (&self.repository.hub.endpoint, self.file);
        Failure::Final(match error {
            ureq::Error::Timeout(_) => self.silence(),
            _ => format!("cannot reach {endpoint}, and {file} is not in the cache: {error}"),
        })
    }

    fn refusal(&self, response: &Response<Body>) -> Failure {
        let (endpoint, file, status) = (&self.repository.hub.endpoint, self.file, response.status());
        let problem = format!("{endpoint} answers {status} for {file}");
        match status.as_u16() {
            401 | 403 => Failure::Final(format!(
                "{endpoint} refuses {file}: there is no such model, or it is private or gated and needs your HF_TOKEN"
            )),
            408 | 429 | 500.. => Failure::Passing(problem, asked_pause(response)),
            _ => Failure::Final(problem),
        }
    }
}

/// `Retry-After`, in seconds or as a date, or else the `t` of the hub's `RateLimit`.
fn asked_pause(response: &Response<Body>) -> Option<Duration> {
    let limit = || header(response, "ratelimit")?.split(';').find_map(|part| part.trim().strip_prefix("t="));
    let text = header(response, "retry-after").or_else(|| limit().filter(|_| response.status() == 429))?;
    let until =
        || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The scheme, host and port.
fn origin(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end])
}

fn percent_encoded(part: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte);
    part.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}
