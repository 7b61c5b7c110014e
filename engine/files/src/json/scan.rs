//! Splits JSON records into their members.
//!
//! This much is ours so that a number keeps its digits, a value stays where it is in the text, and a
//! name is matched by one comparison with the name that usually comes next. Escapes and nested
//! values are left to `serde_json`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use serde::de::IgnoredAny;
use wide::u8x16;

use crate::limits::{DEEPEST, MOST_COLUMNS, too_deep, too_wide};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token {
    Null,
    Boolean,
    /// It fits 64 bits.
    Integer,
    Number,
    String,
    EscapedString,
    Nested,
}

#[derive(Debug)]
pub(super) enum Fault {
    /// The text ends inside a record.
    Unfinished,
    Invalid(usize, String),
}

/// The members' names, in the order in which they first appeared.
#[derive(Clone, Default)]
pub(super) struct Names {
    pub names: Vec<String>,
    /// Each name in quotes.
    spelled: Vec<Vec<u8>>,
    columns: HashMap<String, usize>,
}

impl Names {
    /// Fails past the limit on columns.
    pub fn add(&mut self, name: &str) -> Result<usize, String> {
        match self.columns.get(name) {
            Some(&column) => Ok(column),
            None if self.names.len() == MOST_COLUMNS => Err(too_wide()),
            None => {
                self.spelled.push(serde_json::Value::from(name).to_string().into());
                self.columns.insert(name.into(), self.names.len());
                self.names.push(name.into());
                Ok(self.names.len() - 1)
            }
        }
    }
}

/// With `CHECKS`, it validates escapes and nested values too.
pub(super) struct Scanner<'a, const CHECKS: bool> {
    pub text: &'a [u8],
    pub at: usize,
}

impl<const CHECKS: bool> Scanner<'_, CHECKS> {
    /// Reads an object, and gives `visit` each member's column, kind and bytes.
    #[inline(always)]
    pub fn record(
        &mut self,
        names: &mut Cow<'_, Names>,
        mut visit: impl FnMut(usize, Token, Range<usize>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.expect(b'{', "a row, which is an object")?;
        if self.peek()? == b'}' {
            self.at += 1;
            return Ok(());
        }
        let mut column = 0;
        loop {
            self.peek()?;
            match names.spelled.get(column).filter(|name| self.text[self.at..].starts_with(name)) {
                Some(name) => self.at += name.len(),
                None => column = self.name(names)?,
            }
            self.expect(b':', "a colon")?;
            let (first, start) = (self.peek()?, self.at);
            let token = self.value(first)?;
            visit(column, token, start..self.at)?;
            column += 1;
            if self.peek()? == b'}' {
                self.at += 1;
                return Ok(());
            }
            self.expect(b',', "a comma or a closing brace")?;
        }
    }

    /// Skips white space, and returns the byte after it.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8, Fault> {
        loop {
            match *self.text.get(self.at).ok_or(Fault::Unfinished)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8, what: &str) -> Result<(), Fault> {
        if self.peek()? != byte {
            return Err(self.lacks(what));
        }
        self.at += 1;
        Ok(())
    }

    #[cold]
    fn lacks(&self, what: &str) -> Fault {
        match self.at < self.text.len() {
            true => Fault::Invalid(self.at, format!("the JSON here should have {what}")),
            false => Fault::Unfinished,
        }
    }

    fn name(&mut self, names: &mut Cow<'_, Names>) -> Result<usize, Fault> {
        let start = self.at;
        if self.text[start] != b'"' {
            return Err(self.lacks("a name in double quotes"));
        }
        let name: Option<Cow<'_, str>> = match self.string()? {
            Token::String => {
                str::from_utf8(&self.text[start + 1..self.at - 1]).ok().map(Into::into)
            }
            _ => serde_json::from_slice::<String>(&self.text[start..self.at]).ok().map(Into::into),
        };
        let name = name.ok_or_else(|| Fault::Invalid(start, crate::decode::NOT_UTF8.into()))?;
        match names.columns.get(&*name) {
            Some(&column) => Ok(column),
            None => names.to_mut().add(&name).map_err(|why| Fault::Invalid(start, why)),
        }
    }

    #[inline(always)]
    fn value(&mut self, first: u8) -> Result<Token, Fault> {
        match first {
            b'"' => self.string(),
            b'-' if self.text.get(self.at + 1) == Some(&b'I') => {
                self.word("-Infinity", Token::Number)
            }
            b'-' | b'0'..=b'9' => self.number(),
            b'n' => self.word("null", Token::Null),
            b't' => self.word("true", Token::Boolean),
            b'f' => self.word("false", Token::Boolean),
            b'{' | b'[' => self.nested(),
            // Python writes these, although they are no JSON.
            b'N' => self.word("NaN", Token::Number),
            b'I' => self.word("Infinity", Token::Number),
            _ => Err(self.lacks("a value")),
        }
    }

    #[inline(always)]
    fn word(&mut self, word: &str, token: Token) -> Result<Token, Fault> {
        match self.text.get(self.at..self.at + word.len()) {
            Some(found) if found == word.as_bytes() => self.at += word.len(),
            Some(_) => return Err(self.lacks("a value")),
            None => return Err(Fault::Unfinished),
        }
        Ok(token)
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Token, Fault> {
        let start = self.at;
        self.skip(b"-");
        let (first, digits) = (self.at, self.digits()?);
        if digits > 1 && self.text[first] == b'0' {
            return Err(Fault::Invalid(
                start,
                "a JSON number can't start with 0; put it in quotes".into(),
            ));
        }
        let whole = self.at;
        if self.skip(b".") {
            self.digits()?;
        }
        if self.skip(b"eE") {
            self.skip(b"+-");
            self.digits()?;
        }
        let is_integer =
            self.at == whole && (digits < 19 || integer(&self.text[start..whole]).is_some());
        Ok(if is_integer { Token::Integer } else { Token::Number })
    }

    #[inline(always)]
    fn skip(&mut self, bytes: &[u8]) -> bool {
        let is_next =
            self.text.get(self.at).is_some_and(|next| bytes.iter().any(|byte| byte == next));
        self.at += usize::from(is_next);
        is_next
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<usize, Fault> {
        let count = self.run(|lane| {
            !(lane - u8x16::splat(b'0')).saturating_sub(u8x16::splat(9)).simd_eq(u8x16::splat(0))
        });
        if count == 0 { Err(self.lacks("a digit")) } else { Ok(count) }
    }

    /// Moves to the first byte that `stops` marks, as it must mark zero, and returns how far.
    #[inline(always)]
    fn run(&mut self, stops: impl Fn(u8x16) -> u8x16) -> usize {
        let start = self.at;
        loop {
            let rest = &self.text[self.at..];
            let lane = rest
                .first_chunk()
                .copied()
                .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
            let passed = (stops(u8x16::new(lane)).to_bitmask() | 1 << 16).trailing_zeros() as usize;
            self.at += passed;
            if passed < 16 {
                return self.at - start;
            }
        }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Token, Fault> {
        let (start, mut token) = (self.at, Token::String);
        self.at += 1;
        loop {
            self.run(|lane| {
                let is = |byte| lane.simd_eq(u8x16::splat(byte));
                is(b'"')
                    | is(b'\\')
                    | lane.saturating_sub(u8x16::splat(0x1F)).simd_eq(u8x16::splat(0))
            });
            match self.text[self.at..] {
                [b'"', ..] => break,
                [b'\\', _, ..] => (self.at, token) = (self.at + 2, Token::EscapedString),
                [] | [b'\\'] => return Err(Fault::Unfinished),
                _ => {
                    return Err(
                        self.lacks("a closing quote, or an escape for its control character")
                    );
                }
            }
        }
        self.at += 1;
        if CHECKS && token == Token::EscapedString {
            self.check::<String>(start)?;
        }
        Ok(token)
    }

    fn nested(&mut self) -> Result<Token, Fault> {
        let (start, mut depth) = (self.at, 0);
        loop {
            match self.peek()? {
                b'"' => {
                    self.string()?;
                    continue;
                }
                b'{' | b'[' if depth == DEEPEST => return Err(Fault::Invalid(self.at, too_deep())),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return if CHECKS { self.check::<IgnoredAny>(start) } else { Ok(()) }
                    .map(|()| Token::Nested);
            }
        }
    }

    fn check<T: serde::de::DeserializeOwned>(&self, start: usize) -> Result<(), Fault> {
        let checked = serde_json::from_slice::<T>(&self.text[start..self.at]);
        checked.map(drop).map_err(|cause| {
            Fault::Invalid(start, format!("the value that starts here is no JSON ({cause} of it)"))
        })
    }
}

pub(super) fn integer(digits: &[u8]) -> Option<i64> {
    let (sign, digits) = digits.strip_prefix(b"-").map_or((1, digits), |digits| (-1, digits));
    digits.iter().try_fold(0i64, |sum, digit| {
        sum.checked_mul(10)?.checked_add(sign * i64::from(digit - b'0'))
    })
}
