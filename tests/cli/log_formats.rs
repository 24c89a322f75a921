//! The formats of the libraries, and what launchers, terminals and mail make of them.

use itertools::Itertools;
use serde_json::json;

use crate::logs::{OOM, assert_reads, brief, completion, info, start, warn, why};

#[test]
fn each_library_gives_its_class_and_both_ends() {
    let ucx = "[n1:77 :0:77] ib_mlx5_log.c:179 ";
    let cases = [
        (completion("n1", "n2", 12, " hca mlx5_3"), "3 retry-exceeded n1 mlx5_3 > n2"),
        (completion("n1", "fe80::1%ib0", 4, ""), "3 local-protection n1 - > fe80::1"),
        (
            format!(
                "{ucx}Receive-no-ready retry count exceeded on mlx5_0:1/IB (synd 0x16 vend 0x87 hw_synd 0/0)\n\
                 [n5:9 :0:9] ib_mlx5_log.c:179 RC QP 0x3 wqe[1]: SEND [rqpn 0x1 dlid=9 sl=0]\n\
                 {ucx}RC QP 0x201 wqe[9]: SEND --e [inl len 26] [rqpn 0xa01 dlid=41 sl=0]\n"
            ),
            "1 receiver-not-ready n1 mlx5_0 > lid 41",
        ),
        (
            "[[1,1],2][btl_openib_component.c:3556:handle_wc] from n6 to: n5\n\
             error polling LP CQ with status REMOTE ACCESS ERROR status number 10 for\n\
             wr_id 2200008 opcode 128  vendor error 136 qp_idx 3\n".into(),
            "3 remote-access n6 - > n5",
        ),
        // The status is cut off, and must not be guessed.
        ("[[1,1],2][btl_openib_component.c:3556:handle_wc] from n6 to: n5\n".into(), "3 - n6 - > n5"),
        (
            "mlx5: n1: got completion with error:\n00000000 00000000 00000000 00000000\n\
             00000000 00000000 00000000 00000000\n00000002 00000004 00000000 00000000\n\
             00000000 00008813 10000101 0000c1d3\n".into(),
            "3 remote-access n1 - > -",
        ),
        (
            " Dual-port       : OFF\t\tDevice         : mlx5_0\n\
             \x20remote address: LID 0000 QPN 0x0102 PSN 0x4d5e6f RKey 0x180002\n\
             \x20GID: 00:00:00:00:00:00:00:00:00:00:255:255:198:51:100:202\n\
             \x20Failed status 12: wr_id 0 syndrom 0x81\n".into(),
            "3 retry-exceeded - mlx5_0 > 198.51.100.202",
        ),
        (warn("n1", "NET/IB : mlx5_1:1 Got async event : local catastrophic error"), "1 adapter-fatal n1 mlx5_1 > -"),
        (warn("n1", "NET/IB : mlx5_1:1 Got async event : port error"), "1 port-event n1 mlx5_1 > -"),
        (
            "Jan 05 13:06:13 n2 kernel: bnxt_en 0000:12:00.0: QPLIB: x: FW STALL Detected. cmdq[0xe]=0x3\n\
             Jan 05 13:06:13 n2 kernel: bnxt_en 0000:12:00.0 bnxt_re0: Failed to modify HW QP\n".into(),
            "1 adapter-fatal n2 bnxt_re0 > -",
        ),
        ("n1:rank25.app: Unable to alloc send buffer MR on mlx5_0: Cannot allocate memory\n".into(), "3 memory-registration n1 mlx5_0 > -"),
("terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\n".into(), "0 not-rdma - - > -"),
("srun: error: Node failure on n7\n".into(), "1 peer-exited - - > n7"),
        (completion("n1", "n2", 5, ""), "3 peer-exited n1 - > n2"),
        ("[12:00:01] acme: ibv_create_qp() failed: Cannot allocate memory\n".into(), "3 resource-exhausted - - > -"),
        (start("n1", 1) + &info("n1", "NET/IB : Using [0]mlx5_4:1/IB ; OOB eth0:192.0.2.1<0>") + &start("n2", 2) + &completion("n1", "192.0.2.2", 12, ""), "3 retry-exceeded n1 mlx5_4 > n2"),
    ];
    for (log, expected) in cases {
        assert_reads(&log, expected);
    }
}

fn wrapped_between_words(log: &str, width: usize) -> String {
    let options = textwrap::Options::new(width)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(log, options)
}

fn cut_by_a_terminal(log: &str, width: usize) -> String {
    let pieces = log.lines().flat_map(|line| line.as_bytes().chunks(width));
    pieces
        .map(|piece| str::from_utf8(piece).unwrap())
        .join("\n")
}

#[test]
fn prefixes_colours_and_wrapping_change_nothing() {
    let gids = " localGid ::ffff:192.0.2.1 remoteGids::ffff:198.51.100.2 hca mlx5_3";
    let log =
        start("n2", 2) + &completion("n9", "n1", 5, "") + &completion("n1", "192.0.2.2", 12, gids);
    let each_line = |change: &dyn Fn(&str) -> String| log.lines().map(change).join("\n");
    let mut variants = vec![
        each_line(&|line| {
            format!("\x1b[36m(RayWorkerWrapper pid=41)\x1b[0m \x1b[31m{line}\x1b[0m\r")
        }),
        each_line(&|line| {
            json!({ "log": format!("{line}\n"), "time": "2026-01-05T10:20:10.4Z" })
                .to_string()
                .replace('<', "\\u003c")
        }),
        each_line(&|line| line.replace(' ', "\u{a0}\t ")),
        log.replace("\nn1:", "\n 50%|#####     | 5/10 [00:01<00:01]\rn1:"),
        log.replace(")\nn1:", ") n1:"),
    ];
    let prefixes = [
        "[rank3]:",
        "[default0]:",
        " 12: ",
        "[1,12]<stdout>:",
        "[pod/p-0/main] ",
        "2026-01-05T10:20:10.4Z stdout F ",
        "> ",
        "n8: ",
    ];
    variants.extend(prefixes.map(|prefix| each_line(&|line| format!("{prefix}{line}"))));
    for width in [60, 72, 80, 97, 120] {
        variants.push(wrapped_between_words(&log, width));
        variants.push(cut_by_a_terminal(&log, width));
    }
    for variant in variants {
        let answer = why(&variant);
        assert_eq!(
            brief(&answer),
            "3 retry-exceeded n1 mlx5_3 > n2",
            "{variant}"
        );
        assert!(
            answer["causes"][0]
                .to_string()
                .contains("192.0.2.x and 198.51.100.x"),
            "{variant}"
        );
    }
}

#[test]
fn an_address_that_was_struck_out_costs_only_the_peer() {
    for mask in ["[PRIVATE_IP]", "<redacted>", "***", "10.0.*.*", "*.*.*.17"] {
        let gids = format!(" localGid ::ffff:{mask} remoteGids::ffff:{mask} hca mlx5_1");
        assert_reads(
            &completion("n1", mask, 12, &gids),
            "3 retry-exceeded n1 mlx5_1 > -",
        );
        let lost = format!("srun: error: Node failure on {mask}\n");
        let failure = &why(&lost)["first_failure"];
        assert!(
            failure["class"].is_string() && failure["peer"].is_null(),
            "{lost}"
        );
    }
}

#[test]
fn a_launcher_names_the_host_where_the_library_does_not() {
    let error = "Couldn't allocate MR\n";
    assert_reads(&format!("n8: {error}"), "3 memory-registration n8 - > -");
    assert_reads(
        &format!("[pod/p-0/main] {error}"),
        "3 memory-registration p-0 - > -",
    );
    assert_reads(
        &format!(" 4: {} 4: {error}", start("n1", 1)),
        "3 memory-registration n1 - > -",
    );
    let ranks = info(
        "n2",
        "comm 0x1 rank 3 nranks 16 cudaDev 3 busId 1 - Init COMPLETE",
    ) + &info(
        "n1",
        "comm 0x2 rank 3 nranks 4 cudaDev 3 busId 1 - Init COMPLETE",
    );
    assert_reads(&(ranks + OOM), "0 not-rdma n2 - > -");
    assert_reads(
        &(start("n1", 1) + "ValueError: bad shape\n"),
        "0 not-rdma - - > -",
    );
}
