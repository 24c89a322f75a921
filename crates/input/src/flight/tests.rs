use super::{FlightDump, stem_and_rank};

fn text(word: &str) -> Vec<u8> {
    [&[0x8c, word.len() as u8], word.as_bytes()].concat()
}

/// A dump whose list of entries is made by these opcodes.
fn with_entries(opcodes: &[u8]) -> Result<FlightDump, String> {
    FlightDump::parse(
        &[b"\x80\x04}(", &text("entries")[..], opcodes, b"u."].concat(),
        0,
    )
}

#[test]
fn nothing_in_a_pickle_runs() {
    // GLOBAL, STACK_GLOBAL, REDUCE, BUILD, INST, OBJ, NEWOBJ, EXT1 and BINPERSID
    for opcode in [b'c', 0x93, b'R', b'b', b'i', b'o', 0x81, 0x82, b'Q'] {
        let fault = with_entries(&[opcode]).unwrap_err();
        assert!(fault.contains("more than plain data"), "{fault}");
    }
}

#[test]
fn depth_and_circles_cost_nothing() {
    let deep = [&b"]"[..], &[0x85; 1_000_000]].concat();
    let holds_itself = b"]\x94h\x00a";
    for value in [&deep[..], holds_itself] {
        assert!(
            with_entries(value)
                .unwrap_err()
                .starts_with("cannot be read")
        );
        let ignored = [b"]", &text("other")[..], value].concat();
        assert!(with_entries(&ignored).unwrap().calls.is_empty());
    }
}

#[test]
fn shared_values_cannot_expand_without_bound() {
    let sizes = [&b"]\x94("[..], &b"K\x01".repeat(5000), b"e"].concat();
    let lists = [&b"]("[..], &sizes, &b"h\x00".repeat(5000), b"e"].concat();
    let entries = [b"]}", &text("input_sizes")[..], &lists, b"sa"].concat();
    assert!(
        with_entries(&entries)
            .unwrap_err()
            .contains("expands beyond the limit")
    );
}

#[test]
fn format_1_is_refused_by_name() {
    let old = br#"{"version": "1.4", "entries": [{"record_id": 0, "pg_id": 0, "seq_id": 1}]}"#;
    assert!(
        FlightDump::parse(old, 0)
            .unwrap_err()
            .starts_with("is of format 1.4")
    );
}

#[test]
fn the_rank_is_told_from_other_numbers_in_a_name() {
    for name in [
        "7/_dump_12",
        "job4711_12.json.gz",
        "rank12_step900.pkl",
        "rank_3/trace_rank_12",
    ] {
        assert_eq!(
            stem_and_rank(name).map(|(_, rank)| rank),
            Some(12),
            "{name}"
        );
    }
}
