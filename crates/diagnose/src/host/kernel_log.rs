//! What an adapter's driver has said in the kernel's log.

use itertools::Itertools;
use rdmascope_catalog::{FailureClass, Role, Rule};
use rdmascope_model::{Adapter, KernelLine, Port};
use rdmascope_types::{Reason, words};

use super::HostView;
use crate::{
    Report,
    Severity::{Critical, Info, Warning},
};

pub(super) fn check(host: &HostView, report: &mut Report) {
    match host.host.kernel_log {
        Ok(_) => {
            for adapter in &host.adapters {
                of_adapter(host, adapter, report);
            }
        }
        Err(_) if host.adapters.iter().all(|adapter| adapter.is_software()) => {}
        Err(Reason::Denied) => report.skip(
            Rule::AdapterFatal,
            "reading the kernel's log needs root",
            host.everywhere(),
        ),
        Err(_) => report.skip(
            Rule::AdapterFatal,
            "the kernel's log was not read",
            host.everywhere(),
        ),
    }
}

/// Newest first.
fn lines_about<'a>(
    host: &HostView<'a>,
    address: Option<&'a str>,
    name: &'a str,
) -> impl Iterator<Item = &'a KernelLine> {
    host.host
        .kernel_log
        .iter()
        .flatten()
        .rev()
        .filter(move |line| line.is_about(address, name))
}

fn lines_of<'a>(host: &HostView<'a>, adapter: &'a Adapter) -> impl Iterator<Item = &'a KernelLine> {
    let address = if adapter.pci.is_subfunction {
        None
    } else {
        adapter.pci.address()
    };
    lines_about(host, address.map(String::as_str), &adapter.name)
}

/// The rule that a line belongs to. Those on a cable only add to the port's own state.
fn rule_of(line: &KernelLine) -> Option<Rule> {
    match (line.message.proves, line.message.class) {
        (Some(rule), _) => Some(rule),
        (_, Some(FailureClass::AdapterFatal)) => Some(Rule::AdapterFatal),
        (_, Some(FailureClass::LocalProtection)) => Some(Rule::AdapterErrors),
        (_, Some(FailureClass::PortEvent)) => None,
        _ if line.message.role == Role::Recovery => None,
        _ => Some(Rule::WorkErrors),
    }
}

/// It came after the earlier reading, or within the time for which a finding stays.
pub(super) fn is_recent(host: &HostView, line: &KernelLine) -> bool {
    let earlier = host.host.window.and(host.host.earlier.as_ref());
    let is_new = earlier
        .and_then(|earlier| earlier.kernel_log.as_ref().ok())
        .is_some_and(|old| old.last().is_none_or(|last| line.sequence > last.sequence));
    is_new
        || host.host.uptime.is_some_and(|uptime| {
            uptime.saturating_sub(line.uptime) <= host.settings.thresholds.expire
        })
}

pub(super) fn quote(host: &HostView, line: &KernelLine) -> String {
    match host.host.uptime {
        Some(uptime) => format!(
            "{} ago the kernel said: {:.200}",
            words::span(uptime.saturating_sub(line.uptime)),
            line.text
        ),
        None => format!("the kernel said: {:.200}", line.text),
    }
}

fn of_adapter(host: &HostView, adapter: &Adapter, report: &mut Report) {
    for rule in [
        Rule::AdapterFatal,
        Rule::Temperature,
        Rule::CableModule,
        Rule::AdapterErrors,
        Rule::WorkErrors,
    ] {
        let lines = lines_of(host, adapter)
            .filter(|line| rule_of(line) == Some(rule))
            .collect_vec();
        let Some(last) = lines.first() else { continue };
        let is_recent = is_recent(host, last);
        let (severity, predicate) = match rule {
            Rule::AdapterFatal if adapter.has_stopped() => (Critical, "has stopped working"),
            Rule::AdapterFatal if is_recent => (Warning, "stopped working, and answers again"),
            Rule::AdapterFatal => (Info, "stopped working earlier in this boot"),
            _ if !is_recent => continue,
            Rule::Temperature => (Warning, "reported that it is too hot"),
            // A port that is down has the line as its evidence, and may be a spare.
            Rule::CableModule if !adapter.ports.iter().any(Port::is_active) => continue,
            Rule::CableModule => (Warning, "reported a fault of its cable's module"),
            Rule::AdapterErrors => (Warning, "was refused memory by the IOMMU"),
            _ => (Info, "has errors in the kernel log"),
        };
        let evidence = lines.iter().map(|line| quote(host, line));
        report.add(
            host.observe(adapter, rule, severity, predicate)
                .evidence(evidence),
        );
    }
}

/// The last line that says why an adapter is gone.
pub(super) fn on_death(host: &HostView, address: &str, name: &str) -> Option<String> {
    let line = lines_about(host, Some(address), name)
        .find(|line| rule_of(line) == Some(Rule::AdapterFatal))?;
    Some(quote(host, line))
}

/// The last line on the cable of a port that is down, unless it says that the cable is back.
pub(super) fn on_cable(host: &HostView, adapter: &Adapter) -> Option<String> {
    let line = lines_of(host, adapter)
        .find(|line| matches!(rule_of(line), None | Some(Rule::CableModule)))?;
    (line.message.role != Role::Recovery).then(|| quote(host, line))
}
