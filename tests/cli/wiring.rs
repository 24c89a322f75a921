//! Invented fabrics, cable by cable, as topology files.

use std::{collections::BTreeMap, fmt::Write, fs};

use serde_json::Value;

use crate::common::{Run, list, run_in, text};

/// A node's description and a port. An adapter's description has a space in it, and a switch's has none.
pub type End = (String, u8);

#[derive(Clone, Default)]
pub struct Wiring {
    cables: Vec<([End; 2], &'static str)>,
    /// Other descriptions for the file. Nodes can share those.
    descriptions: BTreeMap<String, String>,
}

/// Reads `leaf1/3`.
fn end(text: &str) -> End {
    let (name, port) = text.rsplit_once('/').unwrap();
    (name.to_owned(), port.parse().unwrap())
}

impl Wiring {
    /// Three groups of four hosts on four rails. `gpu05 mlx5_2` is on `leaf1-2/2`, and ports 33 to 38
    /// of each leaf go in pairs to three spines.
    pub fn on_rails() -> Self {
        let mut wiring = Self::default();
        for (number, (group, rail)) in itertools::iproduct!(0..3, 0..4).enumerate() {
            let leaf = format!("leaf{group}-{rail}");
            for host in 0..4 {
                let adapter = format!("gpu{:02} mlx5_{rail}/1", 4 * group + host);
                wiring.connect(&adapter, &format!("{leaf}/{}", host + 1));
            }
            for (spine, twin) in itertools::iproduct!(0..3, 0..2) {
                let uplink = format!("{leaf}/{}", 33 + 2 * spine + twin);
                wiring.connect(&uplink, &format!("spine{spine}/{}", 2 * number + twin + 1));
            }
        }
        wiring
    }

    pub fn connect(&mut self, one: &str, other: &str) -> &mut Self {
        self.cables.push(([end(one), end(other)], "4xNDR"));
        self
    }

    #[track_caller]
    fn place_of(&self, port: &str) -> usize {
        let has_it = |(ends, _): &([End; 2], &str)| ends.contains(&end(port));
        self.cables
            .iter()
            .position(has_it)
            .expect("the port has a cable")
    }

    pub fn pull(&mut self, port: &str) -> &mut Self {
        self.cables.remove(self.place_of(port));
        self
    }

    pub fn remove(&mut self, node: &str) -> &mut Self {
        self.cables
            .retain(|(ends, _)| ends.iter().all(|(name, _)| name != node));
        self
    }

    /// Either port may be free.
    pub fn swap(&mut self, one: &str, other: &str) -> &mut Self {
        let (one, other) = (end(one), end(other));
        for plugged in self.cables.iter_mut().flat_map(|(ends, _)| ends) {
            if *plugged == one {
                *plugged = other.clone();
            } else if *plugged == other {
                *plugged = one.clone();
            }
        }
        self
    }

    pub fn slow_down(&mut self, port: &str, rate: &'static str) -> &mut Self {
        let place = self.place_of(port);
        self.cables[place].1 = rate;
        self
    }

    pub fn describe(&mut self, node: &str, description: &str) -> &mut Self {
        self.descriptions.insert(node.into(), description.into());
        self
    }

    /// Every switch is a Quantum-2.
    pub fn topology(&self) -> String {
        let description = |name: &String| self.descriptions.get(name).unwrap_or(name).clone();
        // A node keeps its GUID when others come and go.
        let key = |name: &str| {
            let guid = name
                .bytes()
                .fold(7u64, |sum, byte| sum.wrapping_mul(131) + u64::from(byte));
            format!("{}-{guid:016x}", if name.contains(' ') { 'H' } else { 'S' })
        };
        let mut records: BTreeMap<&String, String> = BTreeMap::new();
        for ([one, other], rate) in &self.cables {
            for ((name, port), (peer, peer_port)) in [(one, other), (other, one)] {
                let (id, described) = (key(peer), description(peer));
                let record = records.entry(name).or_default();
                writeln!(
                    record,
                    "[{port}]\t\"{id}\"[{peer_port}]\t# \"{described}\" lid 0 {rate}"
                )
                .unwrap();
            }
        }
        let mut file = String::new();
        for (name, ports) in records {
            let head = if name.contains(' ') {
                "Ca\t2"
            } else {
                "devid=0xd2f2\nSwitch\t65"
            };
            writeln!(
                file,
                "{head} \"{}\"\t# \"{}\"\n{ports}",
                key(name),
                description(name)
            )
            .unwrap();
        }
        file
    }

    /// Runs `fabric COMMAND` on it, in a folder that also has `files`.
    pub fn run(&self, command: &str, files: &[(&str, &[u8])]) -> Run {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("net"), self.topology()).unwrap();
        for (name, content) in files {
            fs::write(folder.path().join(name), content).unwrap();
        }
        run_in(folder.path(), &format!("fabric {command} --from net"))
    }

    pub fn check(&self) -> Value {
        self.run("check --json", &[]).json()
    }
}

/// The warnings, each as `rule: summary`.
pub fn warnings(answer: &Value) -> Vec<String> {
    let findings = list(&answer["findings"]).iter();
    findings
        .filter(|finding| finding["severity"] == "warning")
        .map(|finding| format!("{}: {}", text(&finding["rule"]), text(&finding["summary"])))
        .collect()
}
