//! `encrypt`, `decrypt` and `jde_date`.

use std::sync::Arc;

use aes_siv::KeyInit;
use aes_siv::siv::Aes256Siv;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type};
use arrow_array::{ArrayRef, Date32Array, StringArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::NaiveDate;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::SessionContext;

const KEY_VARIABLE: &str = "TABDELTA_KEY";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Encrypt,
    Decrypt,
    JdeDate,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Kind, Signature);

pub(crate) fn register(context: &SessionContext) {
    for kind in [Kind::Encrypt, Kind::Decrypt, Kind::JdeDate] {
        context.register_udf(ScalarUDF::from(Function(
            kind,
            Signature::any(1, Volatility::Immutable),
        )));
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        ["encrypt", "decrypt", "jde_date"][self.0 as usize]
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    /// A missing key shows here, before any row is read.
    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        if self.0 == Kind::JdeDate {
            Ok(DataType::Date32)
        } else {
            cipher().map(|_| DataType::Utf8)
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args[0].to_array(call.number_rows)?;
        let as_type = |data_type| {
            cast_with_options(
                &values,
                &data_type,
                &CastOptions { safe: false, ..CastOptions::default() },
            )
        };
        let result: ArrayRef = if self.0 == Kind::JdeDate {
            let numbers = as_type(DataType::Int64)?;
            let dates = numbers
                .as_primitive::<Int64Type>()
                .iter()
                .map(|number| number.filter(|number| *number != 0).map(jde_date).transpose());
            Arc::new(dates.collect::<Result<Date32Array>>()?)
        } else {
            let (texts, mut cipher) = (as_type(DataType::Utf8)?, cipher()?);
            let convert = if self.0 == Kind::Encrypt { encrypt } else { decrypt };
            Arc::new(
                texts
                    .as_string::<i32>()
                    .iter()
                    .map(|text| text.map(|text| convert(&mut cipher, text)).transpose())
                    .collect::<Result<StringArray>>()?,
            )
        };
        Ok(result.into())
    }
}

fn cipher() -> Result<Aes256Siv> {
    let key = std::env::var(KEY_VARIABLE).ok().and_then(|digits| hex::decode(digits.trim()).ok());
    key.and_then(|key| Aes256Siv::new_from_slice(&key).ok()).ok_or_else(|| {
        DataFusionError::Plan(format!("encrypt and decrypt need {KEY_VARIABLE} to hold 128 hexadecimal digits, such as those of: openssl rand -hex 64"))
    })
}

/// What changes with the key, and tells nothing of it.
pub(crate) fn key_fingerprint() -> Option<String> {
    encrypt(&mut cipher().ok()?, "").ok()
}

const NO_HEADERS: [&[u8]; 0] = [];

fn encrypt(cipher: &mut Aes256Siv, text: &str) -> Result<String> {
    let sealed = cipher
        .encrypt(NO_HEADERS, text.as_bytes())
        .map_err(|_| DataFusionError::Execution("a value can't be encrypted".into()))?;
    Ok(BASE64_STANDARD.encode(sealed))
}

fn decrypt(cipher: &mut Aes256Siv, sealed: &str) -> Result<String> {
    let text = BASE64_STANDARD
        .decode(sealed)
        .ok()
        .and_then(|sealed| String::from_utf8(cipher.decrypt(NO_HEADERS, &sealed).ok()?).ok());
    text.ok_or_else(|| {
        DataFusionError::Execution(format!(
            "decrypt met a value that was altered, or not encrypted with this {KEY_VARIABLE}"
        ))
    })
}

/// CYYDDD: the centuries since 1900, the year in that century, and the day of the year.
fn jde_date(number: i64) -> Result<i32> {
    let date = (1..1_000_000)
        .contains(&number)
        .then(|| NaiveDate::from_yo_opt(1900 + (number / 1000) as i32, (number % 1000) as u32));
    date.flatten().map(Date32Type::from_naive_date).ok_or_else(|| {
        DataFusionError::Execution(format!("jde_date: {number} is no date of the form CYYDDD"))
    })
}
