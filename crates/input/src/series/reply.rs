//! The replies of Prometheus's HTTP API.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::Error};

/// Since 1970.
pub type Millis = i64;

pub fn timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Period {
    pub from: Millis,
    pub to: Millis,
}

pub type Labels = litemap::LiteMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub time: Millis,
    pub value: f64,
}

#[derive(Deserialize)]
pub struct Series {
    #[serde(rename = "metric")]
    pub labels: Labels,
    /// That of a function.
    pub value: Option<Point>,
    /// The raw samples of a range.
    #[serde(default)]
    pub values: Vec<Point>,
}

pub struct Reply<T> {
    pub data: T,
    /// Why it may lack something.
    pub warning: Option<String>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    data: Option<T>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    /// VictoriaMetrics says it so.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Results {
    result: Vec<Series>,
}

impl<'de> Deserialize<'de> for Point {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Pair<'a>(f64, #[serde(borrow)] Cow<'a, str>);
        let Pair(seconds, value) = Pair::deserialize(deserializer)?;
        if !(0.0..1e11).contains(&seconds) {
            return Err(D::Error::custom("a time is out of range"));
        }
        Ok(Self {
            time: (seconds * 1000.0).round() as Millis,
            value: value.parse().map_err(D::Error::custom)?,
        })
    }
}

/// An error is the rest of a sentence about the server.
fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<Reply<T>, String> {
    let envelope: Envelope<T> = serde_json::from_slice(bytes).map_err(|error| {
        if error.is_eof() {
            "broke off its reply"
        } else {
            "does not answer as Prometheus does; check the URL and its prefix"
        }
    })?;
    let shortened = |message: &String| message.chars().take(200).collect::<String>();
    let partial = envelope
        .is_partial
        .then(|| "a part of its storage did not answer".into());
    match (envelope.data, envelope.error) {
        (Some(data), None) => Ok(Reply {
            data,
            warning: envelope.warnings.first().map(shortened).or(partial),
        }),
        (_, error) => Err(format!(
            "refused a query: {}",
            shortened(&error.unwrap_or_default())
        )),
    }
}

impl Reply<Vec<String>> {
    pub fn of_names(bytes: &[u8]) -> Result<Self, String> {
        parse(bytes)
    }
}

impl Reply<Vec<Series>> {
    /// Only values that a counter or a state can have are kept, in the order of time.
    pub fn of_query(bytes: &[u8]) -> Result<Self, String> {
        let Reply {
            data: Results { mut result },
            warning,
        } = parse(bytes)?;
        let is_usable = |point: &Point| point.value.is_finite() && point.value >= 0.0;
        for series in &mut result {
            series.value = series.value.filter(is_usable);
            series.values.retain(is_usable);
            series.values.sort_by_key(|point| point.time);
        }
        Ok(Self {
            data: result,
            warning,
        })
    }
}
