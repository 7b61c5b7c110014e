//! The decimals and times that Kafka Connect's JSON spells as bytes and counts. Only an event's
//! schema tells them from other text and numbers.

use std::collections::BTreeMap;

use arrow_array::temporal_conversions::{date32_to_datetime, time64ns_to_time};
use arrow_array::types::{Decimal256Type, DecimalType};
use arrow_buffer::i256;
use arrow_cast::base64::{BASE64_STANDARD, Engine};
use chrono::DateTime;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
pub(super) struct Described {
    field: Option<String>,
    name: Option<String>,
    #[serde(default)]
    fields: Vec<Described>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
}

#[derive(Clone, Copy)]
pub(super) enum Logical {
    /// Without a scale, each value has its own.
    Decimal(Option<i8>),
    Date,
    /// Each with its units in a second.
    Time(i64),
    Timestamp(i64),
}

impl Described {
    /// Of an envelope's schema, the columns that have to be decoded.
    pub fn encoded_columns(self) -> BTreeMap<String, Logical> {
        let row = self.fields.into_iter().filter(|member| member.field.as_deref() == Some("after"));
        row.flat_map(|row| row.fields)
            .filter_map(|column| Some((column.field.clone()?, column.logical()?)))
            .collect()
    }

    fn logical(&self) -> Option<Logical> {
        let prefixes = ["org.apache.kafka.connect.data.", "io.debezium.time.", "io.debezium.data."];
        Some(
            match prefixes
                .into_iter()
                .find_map(|prefix| self.name.as_ref()?.strip_prefix(prefix))?
            {
                "Decimal" => Logical::Decimal(
                    self.parameters.get("scale").and_then(|scale| scale.parse().ok()),
                ),
                "VariableScaleDecimal" => Logical::Decimal(None),
                "Date" => Logical::Date,
                "Time" => Logical::Time(1000),
                "MicroTime" => Logical::Time(1_000_000),
                "NanoTime" => Logical::Time(1_000_000_000),
                "Timestamp" => Logical::Timestamp(1000),
                "MicroTimestamp" => Logical::Timestamp(1_000_000),
                "NanoTimestamp" => Logical::Timestamp(1_000_000_000),
                _ => return None,
            },
        )
    }
}

impl Logical {
    /// The plain JSON for a value, or `None` if it is not one of this type.
    pub fn decode(self, encoded: &str) -> Option<String> {
        const NANOSECONDS: i64 = 1_000_000_000;
        let value: Value = serde_json::from_str(encoded).ok()?;
        let text = match (self, &value) {
            (_, Value::Null) | (Logical::Decimal(_), Value::Number(_)) => {
                return Some(encoded.into());
            }
            (Logical::Decimal(Some(scale)), _) => return decimal(value.as_str()?, scale),
            (Logical::Decimal(None), _) => {
                return decimal(
                    value["value"].as_str()?,
                    value["scale"].as_i64()?.try_into().ok()?,
                );
            }
            (Logical::Date, _) => {
                date32_to_datetime(value.as_i64()?.try_into().ok()?)?.date().to_string()
            }
            (Logical::Time(units), _) => {
                time64ns_to_time(value.as_i64()?.checked_mul(NANOSECONDS / units)?)?.to_string()
            }
            (Logical::Timestamp(units), _) => {
                let count = value.as_i64()?;
                DateTime::from_timestamp(
                    count.div_euclid(units),
                    (count.rem_euclid(units) * (NANOSECONDS / units)) as u32,
                )?
                .naive_utc()
                .to_string()
            }
        };
        Some(json!(text).to_string())
    }
}

/// The bytes are a signed integer, the highest first.
fn decimal(base64: &str, scale: i8) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xFF }; 32];
    wide[32usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
    Some(Decimal256Type::format_decimal(
        i256::from_be_bytes(wide),
        Decimal256Type::MAX_PRECISION,
        scale,
    ))
}
