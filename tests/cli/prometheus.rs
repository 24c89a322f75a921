//! A Prometheus that misbehaves. The lab has real ones.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use crate::{
    common::{BINARY, Run},
    tree::Tree,
};

const LOG: &str = "[2026-03-02 10:00:00] n1:7:7 [0] NCCL WARN NET/IB : Got completion from peer n2<4711> with status=12 \
    opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0";

struct Server {
    url: String,
    /// The heads of the requests.
    heard: Arc<Mutex<String>>,
}

/// Gives every request this reply, or else none.
fn server(reply: Option<String>) -> Server {
    server_with(move |_| reply.clone())
}

fn server_with(reply_to: impl Fn(&str) -> Option<String> + Send + 'static) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let heard = Arc::new(Mutex::new(String::new()));
    let record = heard.clone();
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let lines = stream.by_ref().lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            stream
                .read_exact(&mut vec![0; length.unwrap_or(0)])
                .unwrap();
            *record.lock().unwrap() += &head.join("\n");
            match reply_to(&head[0]) {
                Some(reply) => drop(stream.get_mut().write_all(reply.as_bytes())),
                None => thread::sleep(Duration::from_secs(60)),
            }
        }
    });
    Server { url, heard }
}

fn reply(status: &str, body: &str) -> Option<String> {
    Some(format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}"
    ))
}

fn run(settings: &str, arguments: &str) -> Run {
    let tree = Tree::infiniband(1);
    tree.set("log", LOG);
    tree.set("token", "\u{feff}sesame\r\n");
    tree.set(
        "settings",
        format!("[prometheus]\ntimeout = '1s'\n{settings}"),
    );
    let mut command = Command::new(BINARY);
    command
        .args(arguments.split(' '))
        .args(["--settings", "settings"]);
    Run::of(command.current_dir(tree.dir()).env("TZ", "UTC"))
}

#[test]
fn each_way_to_fail_is_named_and_the_logs_answer_stands() {
    let closed = format!(
        "http://{}",
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
    );
    let answering = |status, body| server(reply(status, body)).url;
    for (url, cause) in [
        (closed, "cannot be reached: Connection refused"),
        (server(None).url, "has not answered within 1 s"),
        (
            answering("429 Too Many Requests", ""),
            "429 Too Many Requests",
        ),
        (
            answering("404 Not Found", ""),
            "check the URL and its prefix",
        ),
        (
            answering("200 OK", "<html>"),
            "does not answer as Prometheus does",
        ),
        (
            answering("200 OK", r#"{"status":"success","data":["u"#),
            "broke off its reply",
        ),
        (
            answering(
                "422 Unprocessable",
                r#"{"status":"error","error":"bad token sesame"}"#,
            ),
            "refused a query: bad token ***",
        ),
        ("http://ada:sesame@127.0.0.1:1".into(), "must hold no login"),
        ("ftp://127.0.0.1:1".into(), "should be like"),
    ] {
        let settings = format!("url = '{url}'\ntoken_file = 'token'");
        let why = run(&settings, "why log --json");
        let answer = why.json();
        assert!(
            answer["notes"].to_string().contains(cause) && !why.out.contains("sesame"),
            "{why:?}"
        );
        assert_eq!(
            (why.code, &answer["first_failure"]["class"]),
            (3, &"retry-exceeded".into())
        );
        run(&settings, &format!("doctor --prometheus {url}")).assert_fails_with(cause);
    }
}

#[test]
fn a_reply_in_part_is_named_and_is_not_saved() {
    let series = r#"{"metric":{"instance":"n2","device":"mlx5_0","port":"1"},"value":[1772445600,"4"],"values":[[1772445400,"4"],[1772445700,"4"]]}"#;
    let site = server_with(move |head| match head.starts_with("GET") {
        true => reply("200 OK", r#"{"data":["node_infiniband_state_id"]}"#),
        false => reply(
            "200 OK",
            &format!(r#"{{"warnings":["a store is down"],"data":{{"result":[{series}]}}}}"#),
        ),
    });
    let answer = run("", &format!("why log --json --prometheus {}", site.url)).json();
    assert!(
        answer["notes"]
            .to_string()
            .contains("answered only in part: a store is down"),
        "{answer:#}"
    );
    assert_eq!(answer["complete"], false);
    run(
        "",
        &format!(
            "capture --since 1h --until 2026-03-02T10:05Z -o saved/ --prometheus {}",
            site.url
        ),
    )
    .assert_fails_with("nothing was written: ");
}

#[test]
fn a_login_goes_to_its_own_server_and_to_no_other() {
    let elsewhere = server(reply("200 OK", ""));
    let own = server(reply(
        &format!("307 Moved\r\nLocation: {}", elsewhere.url),
        "",
    ));
    let settings = format!(
        "url = '{}/prefix/'\ntoken_file = 'token'\nheaders.X-Scope-OrgID = 'team'\nheader_files.X-Key = 'token'",
        own.url
    );
    run(&settings, "history").assert_fails_with("no redirect is followed");
    let heard = own.heard.lock().unwrap().clone();
    for part in [
        "GET /prefix/api/v1/",
        "authorization: Bearer sesame\n",
        "x-scope-orgid: team",
        "x-key: sesame",
    ] {
        assert!(format!("{heard}\n").contains(part), "{part} in {heard}");
    }
    assert_eq!(*elsewhere.heard.lock().unwrap(), "");
    run(
        &settings,
        &format!("history --prometheus {}", elsewhere.url),
    );
    let heard = elsewhere.heard.lock().unwrap();
    assert!(
        heard.contains("GET /api") && !heard.contains("sesame"),
        "{heard}"
    );
}

#[test]
fn a_health_check_does_not_ask_and_a_secret_in_the_settings_is_not_quoted() {
    let site = server(reply("200 OK", ""));
    assert_eq!(
        run(
            &format!("url = '{}'", site.url),
            "doctor --root . --interval 1ms"
        )
        .code,
        0
    );
    assert_eq!(*site.heard.lock().unwrap(), "");
    let refused = run("password = 'sesame'", "history");
    refused.assert_fails_with("line 3 (password): unknown field");
    assert!(!refused.err.contains("sesame"));
    run("host_series.'a b' = 'x/y'", "history").assert_fails_with("a b is no name of a metric");
}
