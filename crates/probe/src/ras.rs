//! Asks NCCL's RAS service, which every process of a job runs, how that job stands.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::{Duration, Instant},
};

const DEFAULT_ADDRESS: &str = "localhost:28028";
const CONNECTING: Duration = Duration::from_secs(2);
/// The service itself gives up on silent processes after 5 s for each step.
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 256 << 20;

const MAY_CRASH: &str = "its NCCL is older than 2.28.7, and before 2.27.3 a query during set-up can crash the job. \
    Give a log that shows NCCL's version, or save the output of `ncclras` once the job is past its set-up";

pub fn address() -> String {
    env::var("NCCL_RAS_ADDR").unwrap_or_else(|_| DEFAULT_ADDRESS.into())
}

/// `is_safe` says that the job's release is known to survive the query. One that speaks JSON does.
pub fn status(is_safe: bool) -> io::Result<Vec<u8>> {
    let mut stream = Err(io::Error::other("that name has no address"));
    for address in address().to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, CONNECTING));
    }
    let stream = stream?;
    let end = Instant::now() + DEADLINE;
    stream.set_read_timeout(Some(DEADLINE))?;
    let mut reader = BufReader::new(&stream);

    (&stream).write_all(b"SET FORMAT json\n")?;
    let mut reply = String::new();
    reader.by_ref().take(1024).read_line(&mut reply)?;
    match reply.trim() {
        "OK" => {}
        refusal if refusal.starts_with("ERROR") && is_safe => {}
        refusal if refusal.starts_with("ERROR") => return Err(io::Error::other(MAY_CRASH)),
        _ => return Err(io::Error::other("what answers there is not NCCL")),
    }

    (&stream).write_all(b"VERBOSE STATUS\n")?;
    let mut answer = Vec::new();
    while answer.len() < MAX_BYTES && Instant::now() < end {
        let part = reader.fill_buf()?;
        if part.is_empty() {
            return Ok(answer);
        }
        answer.extend(part);
        let length = part.len();
        reader.consume(length);
    }
    Err(io::Error::other("its answer did not end"))
}

/// The control groups of a process of this host, which name its job.
pub fn cgroups_of(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default()
}
