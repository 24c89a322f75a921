//! Parsers for the values of flags.

use std::{str::FromStr, time::Duration};

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wildmatch::WildMatch;

const LONGEST_WAIT: Duration = Duration::from_secs(366 * 86400);

pub(super) fn duration(text: &str) -> Result<Duration> {
    let time =
        humantime::parse_duration(text).or_else(|_| bail!("write a time as 500ms, 2s or 5m"))?;
    ensure!(time <= LONGEST_WAIT, "it must be at most a year");
    Ok(time)
}

pub(super) fn positive_duration(text: &str) -> Result<Duration> {
    let time = duration(text)?;
    ensure!(!time.is_zero(), "it must be more than 0");
    Ok(time)
}

/// Parses one of an enum's names, and lists them in the help.
pub(super) fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

pub(super) fn pattern(text: &str) -> Result<WildMatch, std::convert::Infallible> {
    Ok(WildMatch::new_case_insensitive(text))
}
