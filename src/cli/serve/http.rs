//! The HTTP server, with its limits.

use std::{
    convert::Infallible,
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    signal::unix::{SignalKind, signal},
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    packed::{Body, Piece},
    readings::Readings,
};

const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// ibsim claims every descriptor from 1024 up, and that is also the usual limit.
const MAX_CONNECTIONS: u32 = 128;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// For a handshake, for a request's head, and between requests.
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
/// After this a connection is asked to close, and a client that does not read its answer is cut off.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(60);
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Site {
    pub readings: Arc<Readings>,
    pub token: Option<String>,
    pub tls: Option<TlsAcceptor>,
}

/// Returns after SIGTERM or SIGINT.
pub(super) async fn serve(listener: std::net::TcpListener, site: Site) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, site) = (TcpListener::from_std(listener)?, Arc::new(site));
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let (slots, (stop, stopping)) = (
        Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)),
        watch::channel(()),
    );
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        };
        match (accepted, slots.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(slot)) => {
                let connection = greet(stream, site.clone(), stopping.clone());
                tokio::spawn(async move { (connection.await, slot) });
            }
            (Ok(over_the_limit), Err(_)) => drop(over_the_limit),
            // Out of descriptors, most likely.
            (Err(_), _) => sleep(Duration::from_millis(100)).await,
        }
    }
    drop((listener, stop));
    drop(timeout(SHUTDOWN_PATIENCE, slots.acquire_many(MAX_CONNECTIONS)).await);
    Ok(())
}

/// A client's failures are its own, so they end its connection and are not reported.
async fn greet(stream: TcpStream, site: Arc<Site>, stopping: watch::Receiver<()>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    match &site.tls {
        Some(tls) => {
            converse(
                timeout(CLIENT_PATIENCE, tls.accept(stream))
                    .await
                    .ok()?
                    .ok()?,
                site.clone(),
                stopping,
            )
            .await
        }
        None => converse(stream, site, stopping).await,
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    site: Arc<Site>,
    mut stopping: watch::Receiver<()>,
) -> Option<()> {
    let service = service_fn(move |request| respond(request, site.clone()));
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(CLIENT_PATIENCE)
        .max_buf_size(MAX_REQUEST_BYTES);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        ended = connection.as_mut() => return ended.ok(),
        _ = timeout(CONNECTION_LIFETIME, stopping.changed()) => connection.as_mut().graceful_shutdown(),
    }
    timeout(CLIENT_PATIENCE, connection).await.ok()?.ok()
}

fn plain(status: StatusCode, text: &'static str) -> Response<Body> {
    let mut response = Response::new(Body::of_text(text));
    *response.status_mut() = status;
    with(response, header::CONTENT_TYPE, "text/plain; charset=utf-8")
}

fn with(
    mut response: Response<Body>,
    name: header::HeaderName,
    value: &'static str,
) -> Response<Body> {
    response
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
    response
}

async fn respond(
    request: Request<Incoming>,
    site: Arc<Site>,
) -> Result<Response<Body>, Infallible> {
    let field = |name| {
        request
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let is_admitted = site.token.as_ref().is_none_or(|token| {
        field(header::AUTHORIZATION)
            .split_once(' ')
            .is_some_and(|(scheme, given)| {
                scheme.eq_ignore_ascii_case("bearer")
                    && given.as_bytes().ct_eq(token.as_bytes()).into()
            })
    });
    let gzip = accepts_gzip(field(header::ACCEPT_ENCODING));
    let (readings, asked) = (site.readings.clone(), Instant::now());
    Ok(match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => with(
            plain(StatusCode::METHOD_NOT_ALLOWED, "use GET\n"),
            header::ALLOW,
            "GET, HEAD",
        ),
        "/healthz" | "/health" => plain(StatusCode::OK, "ok\n"),
        "/" => plain(
            StatusCode::OK,
            "rdmascope serves /metrics, /findings and /healthz\n",
        ),
        "/metrics" | "/findings" if !is_admitted => with(
            plain(StatusCode::UNAUTHORIZED, "a bearer token is needed\n"),
            header::WWW_AUTHENTICATE,
            "Bearer",
        ),
        "/metrics" => read(METRICS_TYPE, gzip, move || Ok(readings.metrics(asked))).await,
        "/findings" => read("application/json", gzip, move || readings.findings(asked)).await,
        _ => plain(StatusCode::NOT_FOUND, "try /metrics or /findings\n"),
    })
}

fn accepts_gzip(encodings: &str) -> bool {
    let is_refused = |weight: &str| {
        weight
            .trim()
            .strip_prefix("q=")
            .and_then(|weight| weight.parse::<f32>().ok())
            == Some(0.0)
    };
    encodings
        .split(',')
        .map(|entry| entry.split_once(';').unwrap_or((entry, "")))
        .any(|(name, weight)| name.trim().eq_ignore_ascii_case("gzip") && !is_refused(weight))
}

/// `reading` may block.
async fn read(
    content_type: &'static str,
    gzip: bool,
    reading: impl FnOnce() -> io::Result<Vec<Piece>> + Send + 'static,
) -> Response<Body> {
    let Ok(Ok(pieces)) = tokio::task::spawn_blocking(reading).await else {
        return plain(StatusCode::INTERNAL_SERVER_ERROR, "the reading failed\n");
    };
    let mut answer = if gzip {
        with(
            Response::new(Body::gzipped(pieces)),
            header::CONTENT_ENCODING,
            "gzip",
        )
    } else {
        Response::new(Body::unpacked(pieces))
    };
    // A browser must not take a node's name for a page.
    answer = with(answer, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    with(answer, header::CONTENT_TYPE, content_type)
}
