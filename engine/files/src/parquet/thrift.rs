//! Just enough of Thrift's compact protocol to find the parts of a footer or of a page's header. The
//! parquet crate decodes only whole ones, and keeps its decoder to itself.

use std::io::{self, BufRead, Read};

const INTEGER: u8 = 5;
const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;

/// Parquet's own structures are far shallower.
const DEEPEST: usize = 32;

pub(super) struct Thrift<R> {
    reader: R,
    /// The bytes read so far.
    pub offset: u64,
}

/// A member of a struct: its number, and the code of its type.
#[derive(Clone, Copy, Default)]
pub(super) struct Member(pub i64, pub u8);

impl Member {
    pub fn is_list(self) -> bool {
        self.1 == LIST
    }
}

impl<R: BufRead> Thrift<R> {
    pub fn new(reader: R) -> Self {
        Thrift { reader, offset: 0 }
    }

    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.offset += 1;
        self.reader.read_exact(&mut byte).map(|()| byte[0])
    }

    fn unsigned(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let digit = self.byte()?;
            value |= u64::from(digit & 0x7F) << shift;
            if digit & 0x80 == 0 {
                return Ok(value);
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    fn signed(&mut self) -> io::Result<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// The member after `last`, unless the struct ends.
    pub fn member(&mut self, last: Member) -> io::Result<Option<Member>> {
        Ok(match self.byte()? {
            0 => None,
            kind @ ..16 => Some(Member(self.signed()?, kind)),
            both => Some(Member(last.0.wrapping_add(i64::from(both >> 4)), both & 15)),
        })
    }

    /// The next member, if it is a count.
    pub fn count(&mut self) -> io::Result<usize> {
        match self.member(Member::default())? {
            Some(Member(_, INTEGER)) => self.signed()?.try_into().map_err(io::Error::other),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// A list's length, and the type of its items.
    pub fn list(&mut self) -> io::Result<(u64, u8)> {
        let both = self.byte()?;
        Ok((if both >> 4 == 15 { self.unsigned()? } else { u64::from(both >> 4) }, both & 15))
    }

    /// Passes over a member's value.
    pub fn skip(&mut self, kind: u8) -> io::Result<()> {
        self.skip_within(kind, 0)
    }

    fn skip_within(&mut self, kind: u8, depth: usize) -> io::Result<()> {
        let length = match kind {
            _ if depth > DEEPEST => return Err(io::ErrorKind::InvalidData.into()),
            // A member's type says whether it is true.
            1 | 2 => 0,
            3 => 1,
            4..=6 => self.unsigned().map(|_| 0)?,
            7 => 8,
            8 => self.unsigned()?,
            LIST | 10 => {
                // A list has a byte for each boolean.
                let (items, kind) = self.list()?;
                return (0..items).try_for_each(|_| self.skip_within(kind.max(3), depth + 1));
            }
            STRUCT => {
                while let Some(Member(_, kind)) = self.member(Member::default())? {
                    self.skip_within(kind, depth + 1)?;
                }
                0
            }
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        if length > 0 {
            self.offset += io::copy(&mut self.reader.by_ref().take(length), &mut io::sink())?;
        }
        Ok(())
    }
}
