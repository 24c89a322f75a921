//! The script for owners of hardware, on the simulated fabric. kernel.rs has its run on a host.

use crate::session::Session;

const SCRIPT: &str = r#"
on_chip 0x257 0xd2f2
mkdir bin && export PATH=$PWD/bin:$PATH
unset RDMASCOPE
program() { printf '#!/bin/bash\n%s\n' "$2" >"bin/$1" && chmod +x "bin/$1"; }
program rdmascope "exec wire '$R' \"\$@\""
program ibnetdiscover "exec wire $(command -v ibnetdiscover) \"\$@\""
program perfquery "exec wire $(command -v perfquery) \"\$@\""
program mlxlink "exec '$LAB/mst' mstlink \"\$@\""
compare() { mkdir "$1" && (cd "$1" && WIRE_TRACE=1 keep "$1" "$LAB/../../scripts/compare-with-standard-tools" --fabric); }
compare alike
cat alike/*/*.txt >all

plant leaf0-0/2 rx2=500
program mlxlink "WIRE_PLANTS='$WIRE_PLANTS' exec '$LAB/mst' mstlink \"\$@\""
WIRE_PLANTS= compare unlike
"#;

#[test]
#[ignore = "needs the lab"]
fn the_script_for_owners_lists_each_value_that_differs_and_sets_nothing() {
    let lab = Session::on_fabric(&[], SCRIPT);
    let alike = lab.kept("alike");
    assert_eq!(alike.code, 0, "{alike:?}");
    for peer in ["perfquery", "mlxlink", "ibnetdiscover"] {
        assert!(alike.out.contains(&format!("agree: {peer},")), "{alike:?}");
    }
    assert!(lab.read("all").contains("wire: ") && !lab.read("all").contains("wire: set"));

    let unlike = lab.kept("unlike");
    let listed = Vec::from_iter(unlike.out.lines().filter(|line| line.starts_with("  ")));
    assert!(
        unlike.code == 1 && matches!(listed[..], [only] if only.contains("leaf0-0/2 rx_dbm 2")),
        "{unlike:?}"
    );
}
