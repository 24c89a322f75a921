//! Flight-recorder dumps, and the answers of NCCL's RAS.

use std::{fs, io::Read};

use rdmascope_diagnose::FailureSequence;
use rdmascope_input::JobLog;

use super::text::explain;

/// It parts the files of one job.
const NEXT_FILE: &[u8] = b"\n#rank\n";

pub fn files(mut bytes: &[u8]) {
    let names = ["rank_0", "rank_1", "rank_2", "rank_3"];
    let mut files = Vec::new();
    for name in names {
        let end = bytes
            .windows(NEXT_FILE.len())
            .position(|part| part == NEXT_FILE);
        files.push((name, &bytes[..end.unwrap_or(bytes.len())]));
        bytes = end.map_or(&[], |end| &bytes[end + NEXT_FILE.len()..]);
    }
    explain(FailureSequence::new(JobLog::of_bytes(&files), None));
}

pub fn dump_seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for job in fs::read_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/samples/dumps"
    ))
    .unwrap()
    {
        let mut paths: Vec<_> = fs::read_dir(job.unwrap().path())
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect();
        paths.sort();
        let mut seed = Vec::new();
        for path in paths {
            flate2::read::GzDecoder::new(fs::File::open(path).unwrap())
                .read_to_end(&mut seed)
                .unwrap();
            seed.extend(NEXT_FILE);
        }
        seeds.push(seed);
    }
    let of_nccl = |call: &str| {
        format!(
            r#"{{"version":"2.9","pg_config":{{"0":{{"desc":"default_pg","ranks":"[0, 1, 2]"}}}},
            "pg_status":{{"0":{{"last_enqueued_collective":3,"last_completed_collective":2}}}},
            "entries":[{{"record_id":7,"pg_id":0,"process_group":["0","default_pg"],"collective_seq_id":3,"p2p_seq_id":1,
            "profiling_name":"nccl:{call}","input_sizes":[[8]],"state":"scheduled","time_created_ns":1700000000000000000}}]}}"#
        )
    };
    seeds.push(
        ["send 0->1", "recv 1<-2", "all_reduce"]
            .map(|call| of_nccl(call).into_bytes())
            .join(NEXT_FILE),
    );
    seeds
}

pub fn ras_seeds() -> Vec<Vec<u8>> {
    let text = "  2  2  1  4  4\nGroup  Comms  Nodes  Ranks\n  0  1  2  2  4  4  RUNNING  MISMATCH\nDEAD\n  \
        Process 9 on node gpu017 managing GPU 1\n#0-0 (00c0ffee00c0ffee) MISMATCH\n  \
        Communicator ranks have different AllReduce operation counts\n  3 ranks have launched up to operation 64\n  \
        Rank 3 has launched up to operation 60 -- GPU 1 managed by process 7 on node 192.0.2.2\n  \
        Rank 1 reported Remote process error -- GPU 1 managed by process 8 on node 192.0.2.2\n";
    let json = r#"{"communicators_count":1,"timestamp":"1","communicators":[{"hash":"0x1","size":3,"ranks":[
        {"rank":0,"host":"gpu017","pid":1,"status":{"async_error":6},"collective_counts":{"AllReduce":4}},
        {"rank":1,"host":"gpu018","pid":1,"status":{},"collective_counts":{"AllReduce":1}}],
        "missing_ranks":[{"rank":2,"host":"gpu019","pid":2,"nvml_dev":1 "status":{"unresponsive":true}}]}]}"#;
    vec![
        text.into(),
        text.repeat(2).into(),
        json.into(),
        [json, &json.replace("\"1\"", "\"2\"")].concat().into(),
    ]
}
