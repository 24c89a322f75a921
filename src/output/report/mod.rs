//! One self-contained page to attach to a ticket. maud escapes every name that goes into it.

mod drawing;
mod heat_map;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    cables::{self, CableList},
    fabric::{
        End,
        counters::{in_brief, is_error},
    },
    text::{cell, clean, reading},
};
use crate::{
    diagnose::{Confidence, Diagnosis, Finding, Inquiry, traffic::TestAnswer},
    model::{Cluster, Fabric},
    types::words,
};

/// Nothing may be fetched, whatever a name holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// A larger table starts closed, which spares the browser laying it out.
const MOST_ROWS_OPEN: usize = 200;

pub fn page(
    cluster: &Cluster,
    diagnosis: &Diagnosis,
    inquiry: Option<&Inquiry>,
    test: Option<&TestAnswer>,
) -> Markup {
    let taken = cluster
        .hosts
        .iter()
        .filter(|host| host.listed_by.is_none())
        .map(|host| host.time)
        .chain(
            cluster
                .fabrics
                .iter()
                .filter(|fabric| fabric.coverage.time)
                .map(|fabric| fabric.time),
        )
        .max();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "rdmascope: " (diagnosis.verdict) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { span class={ "badge " (diagnosis.verdict) } { (diagnosis.verdict) } " " (clean(&diagnosis.summary)) }
                p.quiet { "rdmascope " (env!("CARGO_PKG_VERSION")) @if let Some(time) = taken { ", from readings of " (time.strftime("%F %T UTC")) } }
                @if let Some(inquiry) = inquiry { (failure(inquiry)) }
                h2 { "Findings" }
                @if diagnosis.findings.is_empty() { p { "None." } }
                @for finding in &diagnosis.findings { (card(&finding.severity.to_string(), finding)) }
                (table("Not checked", ["Rule", "Reason"], diagnosis.not_checked.iter().map(|check| [check.rule.clone(), check.reason.clone()]).collect()))
                @if let Some(answer) = test { (heat_map::draw(answer)) }
                @for (subnet, fabric) in cluster.fabrics.iter().enumerate() {
                    (picture(fabric, subnet, diagnosis, inquiry))
                }
                h2 { "Tables" }
                input #search type="search" placeholder="Search the tables" aria-label="Search the tables";
                (cable_table(cluster, diagnosis))
                (host_ports(cluster))
                @for fabric in &cluster.fabrics { (fabric_tables(fabric)) }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    }
}

fn picture(
    fabric: &Fabric,
    subnet: usize,
    diagnosis: &Diagnosis,
    inquiry: Option<&Inquiry>,
) -> Markup {
    let on_routes = inquiry.iter().flat_map(|inquiry| &inquiry.route);
    let route: Vec<_> = on_routes
        .filter(|on_route| on_route.subnet == subnet)
        .map(|on_route| on_route.link)
        .collect();
    html! {
        @if !fabric.nodes.is_empty() {
            h2 { "Fabric" }
            (drawing::draw(fabric, &diagnosis.findings, &route))
        }
    }
}

fn failure(inquiry: &Inquiry) -> Markup {
    html! {
        h2 { "Why the job failed" }
        p { b { (inquiry.headline()) } " " (clean(&inquiry.summary)) }
        @if let Some(first) = &inquiry.first_failure {
            p { (clean(&first.place)) ": " code { (clean(&first.text)) } }
        }
        p { (clean(&inquiry.story())) }
        @for (suspect, rank) in inquiry.suspects.iter().zip(1..) {
            @let doubt = if suspect.confidence == Confidence::Likely { "" } else { "possible " };
            (card(&format!("{doubt}suspect {rank}"), &suspect.finding))
        }
        @if inquiry.shows_causes() {
            ol {
                @for cause in &inquiry.causes {
                    li { (clean(&cause.summary)) br; "Check: " (clean(&cause.check)) }
                }
            }
        }
        @for note in &inquiry.notes { p.quiet { (clean(note)) } }
    }
}

fn card(mark: &str, finding: &Finding) -> Markup {
    html! {
        article class=(finding.severity) {
            h3 { span class={ "badge " (finding.severity) } { (mark) } " " (clean(&finding.summary)) " " span.quiet { (finding.rule) } }
            ul { @for line in finding.evidence.iter().take(12) { li { (clean(line)) } } }
            p { (clean(&finding.action)) }
        }
    }
}

fn table<const N: usize>(title: &str, headings: [&str; N], rows: Vec<[String; N]>) -> Markup {
    html! {
        @if !rows.is_empty() {
            details open[rows.len() <= MOST_ROWS_OPEN] {
                summary { (title) " (" output { (words::number(rows.len())) } ")" }
                table {
                    thead { tr { @for heading in headings { th { (heading) } } } }
                    tbody { @for row in &rows { tr { @for text in row { td { (clean(text)) } } } } }
                }
            }
        }
    }
}

fn cable_table(cluster: &Cluster, diagnosis: &Diagnosis) -> Markup {
    const HEADINGS: [&str; 11] = [
        "Port",
        "Panel",
        "Serial",
        "Part",
        "°C",
        "Dimmest lane, dBm",
        "Raw BER",
        "Effective BER",
        "Symbol BER",
        "Worst codeword",
        "Note",
    ];
    let list = CableList::new(cluster, diagnosis);
    table(
        "Cables",
        HEADINGS,
        list.ports.iter().map(cables::cells).collect(),
    )
}

fn host_ports(cluster: &Cluster) -> Markup {
    let rows = cluster.hosts.iter().flat_map(|host| {
        host.ports().map(|(adapter, port)| {
            let state = reading(port.state);
            [
                host.name.clone(),
                format!("{}/{}", adapter.name, port.number),
                cell(adapter.model.as_ref()),
                cell(adapter.firmware.as_ref()),
                state,
                cell(port.rate_gbps),
                cell(adapter.pci.own.current),
            ]
        })
    });
    table(
        "Ports of hosts",
        ["Host", "Port", "Model", "Firmware", "State", "Gb/s", "PCIe"],
        rows.collect(),
    )
}

fn fabric_tables(fabric: &Fabric) -> Markup {
    let links = fabric.links.iter().map(|&link| {
        let ends = fabric.ends(link);
        let errors = ends.map(|end| in_brief(&fabric.port(end).counters, is_error));
        let [a, b] = ends.map(|end| End::new(fabric, end).to_string());
        let [a_errors, b_errors] = errors;
        [a, b, cell(fabric.rate(link)), a_errors, b_errors]
    });
    let nodes = fabric
        .sorted_nodes()
        .into_iter()
        .map(|node| &fabric.nodes[node])
        .map(|node| {
            [
                node.name.clone(),
                <&str>::from(node.kind).into(),
                cell(node.guid),
                cell(node.ports.iter().find_map(|port| port.lid)),
                cell(node.firmware.as_ref().map(|info| &info.firmware)),
            ]
        });
    html! {
        (table("Links", ["A", "B", "Rate", "Errors at A", "Errors at B"], links.collect()))
        (table("Nodes", ["Name", "Kind", "GUID", "LID", "Firmware"], nodes.collect()))
    }
}
