//! Downloads, from a stand-in for the hub that each test starts on the loopback address.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use omega::models::Hub;
use tempfile::TempDir;

use super::*;

/// Each revision of `owner/tiny`: its name, its commit and the stored model that it serves.
const REVISIONS: [[&str; 3]; 2] = [
    ["main", "1111111111111111111111111111111111111111", "llama"],
    ["v2", "2222222222222222222222222222222222222222", "llama_options"],
];

/// What goes wrong with the body of a file of weights.
#[derive(Clone, Copy, Default)]
enum Fault {
    #[default]
    None,
    CutOff,
    CutOffWithNoLength,
    ErrorPage,
    Stall,
    /// Each answer ends after 1000 bytes, and ranges are served.
    InPieces,
    /// The first answer is a 429 with this `Retry-After`.
    Busy(&'static str),
}

#[derive(Default)]
struct Log {
    fault: Fault,
    requests: Vec<String>,
    stalled: Vec<TcpStream>,
    /// Where each answer of [`Fault::InPieces`] started.
    starts: Vec<usize>,
}

struct Mock {
    hub: Hub,
    log: Arc<Mutex<Log>>,
    cache: TempDir,
}

fn address(listener: &TcpListener) -> String {
    format!("http://{}", listener.local_addr().unwrap())
}

impl Mock {
    fn start() -> Self {
        let (listener, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let hub = Hub::new().endpoint(&address(&listener)).cache(cache.path()).offline(false);
        let log = Arc::<Mutex<Log>>::default();
        let shared = Arc::clone(&log);
        thread::spawn(move || {
            listener.incoming().for_each(|stream| answer(stream.unwrap(), &mut shared.lock().unwrap()))
        });
        Self { hub, log, cache }
    }

    fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().unwrap().requests)
    }
}

fn answer(mut stream: TcpStream, log: &mut Log) {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let [method, url, _] = head[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{head:?}") };
    log.requests.push(format!("{method} {url}"));
    let mut send = |status: &str, headers: String, body: &[u8]| {
        write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n{headers}\r\n").unwrap();
        stream.write_all(if method == "GET" { body } else { &[] }).unwrap();
    };
    let Some((revision, file)) =
        url.strip_prefix("/owner/tiny/resolve/").and_then(|rest| rest.split_once('/'))
    else {
        return send("401 Unauthorized", String::new(), &[]);
    };
    let Some([_, commit, name]) = REVISIONS.iter().find(|known| known[..2].contains(&revision)) else {
        return send("404 Not Found", String::new(), &[]);
    };
    let commit = format!("X-Repo-Commit: {commit}\r\n");
    let Ok(body) = fs::read(stored(name).join(file)) else { return send("404 Not Found", commit, &[]) };
    let headers = format!("{commit}ETag: \"{name}-{file}\"\r\nContent-Length: {}\r\n", body.len());
    match if method == "GET" && file.ends_with(".safetensors") { log.fault } else { Fault::None } {
        Fault::None => send("200 OK", headers, &body),
        Fault::CutOff => send("200 OK", headers, &body[..1000]),
        Fault::CutOffWithNoLength => send("200 OK", String::new(), &body[..1000]),
        Fault::ErrorPage => send("403 Forbidden", String::new(), b"The link has expired"),
        Fault::InPieces => {
            let range = head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-'));
            let (start, len) = (range.map_or(0, |start| start.parse().unwrap()), body.len());
            log.starts.push(start);
            let headers = format!(
                "Content-Range: bytes {start}-{}/{len}\r\nContent-Length: {}\r\n",
                len - 1,
                len - start
            );
            send("206 Partial Content", headers, &body[start..len.min(start + 1000)]);
        }
        Fault::Busy(pause) => {
            log.fault = Fault::None;
            send("429 Too Many Requests", format!("Retry-After: {pause}\r\n"), &[]);
        }
        Fault::Stall => {
            send("200 OK", headers, &body[..1000]);
            log.stalled.push(stream);
        }
    }
}

fn logits(hub: &Hub, name: &str) -> omega::Result<Vec<f32>> {
    Ok(hub.open(name)?.load::<TinyLlama>(Device::CPU)?.predict(tokens()).to_vec())
}

#[test]
fn a_model_is_downloaded_once_into_the_standard_cache() {
    let mock = Mock::start();
    assert_close(&logits(&mock.hub, "owner/tiny").unwrap(), &expected("llama.logits"));
    assert_close(&logits(&mock.hub, "owner/tiny@v2").unwrap(), &expected("llama_options.logits"));
    let model = mock.cache.path().join("models--owner--tiny");
    assert_eq!(fs::read_to_string(model.join("refs/main")).unwrap(), REVISIONS[0][1]);
    assert!(model.join("snapshots").join(REVISIONS[1][1]).join("model.safetensors").exists());

    mock.requests();
    logits(&mock.hub, "owner/tiny").unwrap();
    assert_eq!(mock.requests(), ["HEAD /owner/tiny/resolve/main/config.json"]);
    logits(&mock.hub, &format!("owner/tiny@{}", REVISIONS[1][1])).unwrap();
    logits(&mock.hub.clone().offline(true), "owner/tiny").unwrap();
    assert_eq!(mock.requests(), [""; 0]);
}

#[test]
fn an_unknown_name_revision_or_file_is_said_to_be_unknown() {
    let mock = Mock::start();
    assert_error(mock.hub.open("owner/other"), &["owner/other", "no such model", "HF_TOKEN"]);
    assert_error(mock.hub.open("owner/tiny@v9"), &["owner/tiny", "the revision `v9`"]);
    assert_eq!(fs::read_dir(&mock.cache).unwrap().count(), 0);
    assert_error(mock.hub.open("owner/tiny").unwrap().tokenizer(), &["the model has no tokenizer.json"]);
}

#[test]
fn with_no_network_only_a_cached_model_opens() {
    let mock = Mock::start();
    let closed = address(&TcpListener::bind("127.0.0.1:0").unwrap());
    let unreachable = mock.hub.clone().endpoint(&closed);
    assert_error(unreachable.open("owner/tiny"), &["cannot reach", &closed, "not in the cache"]);
    logits(&mock.hub, "owner/tiny").unwrap();
    assert_close(&logits(&unreachable, "owner/tiny").unwrap(), &expected("llama.logits"));
}

#[test]
fn a_failed_download_leaves_the_cache_sound() {
    for (fault, problem) in [
        (Fault::CutOff, "was cut off"),
        (Fault::CutOffWithNoLength, "was cut off (1000 of"),
        (Fault::ErrorPage, "refuses"),
        (Fault::Stall, "sent nothing of"),
    ] {
        let mock = Mock::start();
        mock.hub.open("owner/tiny@v2").unwrap();
        mock.log.lock().unwrap().fault = fault;
        let patience = Duration::from_secs(if matches!(fault, Fault::Stall) { 2 } else { 60 });
        assert_error(
            logits(&mock.hub.clone().timeout(patience), "owner/tiny@v2"),
            &["model.safetensors", problem],
        );
        assert_error(logits(&mock.hub.clone().offline(true), "owner/tiny@v2"), &["has no model.safetensors"]);
        *mock.log.lock().unwrap() = Log::default();
        assert_close(&logits(&mock.hub, "owner/tiny@v2").unwrap(), &expected("llama_options.logits"));
    }
}

#[test]
fn a_cut_off_download_goes_on_where_it_stopped_even_in_another_run() {
    let mock = Mock::start();
    mock.log.lock().unwrap().fault = Fault::CutOff;
    assert_error(logits(&mock.hub, "owner/tiny@v2"), &["was cut off"]);
    mock.log.lock().unwrap().fault = Fault::InPieces;
    assert_close(&logits(&mock.hub, "owner/tiny@v2").unwrap(), &expected("llama_options.logits"));
    let len = fs::metadata(stored("llama_options/model.safetensors")).unwrap().len() as usize;
    assert_eq!(mock.log.lock().unwrap().starts, Vec::from_iter((1000..len).step_by(1000)));
}

#[test]
fn a_busy_hub_is_asked_again_unless_it_wants_too_long_a_pause() {
    for pause in ["1", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        let mock = Mock::start();
        mock.log.lock().unwrap().fault = Fault::Busy(pause);
        assert_close(&logits(&mock.hub, "owner/tiny@v2").unwrap(), &expected("llama_options.logits"));
    }
    let mock = Mock::start();
    mock.log.lock().unwrap().fault = Fault::Busy("7200");
    assert_error(logits(&mock.hub, "owner/tiny@v2"), &["429", "try again in 7200 s"]);
}

#[test]
fn a_file_that_another_program_is_fetching_is_waited_for_and_not_fetched_again() {
    let (mock, etag) = (Mock::start(), "llama_options-model.safetensors");
    let path = mock.cache.path().join(format!(".locks/models--owner--tiny/{etag}.lock"));
    omega::io::write_file(&path, "").unwrap();
    let lock = fs::File::open(path).unwrap();
    lock.lock().unwrap();
    // The wait is no silence of the hub's, so no timeout ends it.
    let hub = mock.hub.clone();
    let waiting = thread::spawn(move || logits(&hub, "owner/tiny@v2"));
    while !waiting.is_finished() && !mock.requests().iter().any(|request| request.ends_with(".safetensors")) {
        thread::sleep(Duration::from_millis(10));
    }
    fs::copy(
        stored("llama_options/model.safetensors"),
        mock.cache.path().join("models--owner--tiny/blobs").join(etag),
    )
    .unwrap();
    drop(lock);
    assert_close(&waiting.join().unwrap().unwrap(), &expected("llama_options.logits"));
    assert_eq!(mock.requests(), [""; 0]);
}

#[cfg(feature = "tokenizers")]
#[test]
fn a_tokenizer_asks_for_its_config() {
    let mock = Mock::start();
    let files = mock.hub.open("owner/tiny").unwrap();
    let path = files.file("config.json").unwrap().unwrap().with_file_name("tokenizer.json");
    fs::copy(stored("../../../media/stored/word_piece.json"), path).unwrap();
    let offline = || mock.hub.clone().offline(true).open("owner/tiny")?.tokenizer();
    assert_error(offline(), &["has no tokenizer_config.json", "HF_HUB_OFFLINE"]);
    files.tokenizer().unwrap();
    assert!(mock.requests().iter().any(|request| request.ends_with("/tokenizer_config.json")));
    // Now it is known that there is none.
    assert_eq!(offline().unwrap().end(), Some(3));
}
