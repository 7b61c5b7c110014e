//! The messages of PostgreSQL's `pgoutput`, protocol version 1, as far as keys need them.

/// A column of a row in the log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// NULL, or a column that the old row's identity leaves out.
    Null,
    /// A TOASTed value that the update did not change, and the log does not repeat.
    Unchanged,
    /// The value's text.
    Text(&'a [u8]),
}

/// One message.
#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    Begin {
        /// Where the transaction's commit starts in the log.
        commit: u64,
        xid: u32,
    },
    Relation {
        id: u32,
        columns: Vec<&'a [u8]>,
    },
    /// An insert, an update or a delete. An update has its old row only if that has another identity.
    Change {
        relation: u32,
        old: Option<Vec<Cell<'a>>>,
        new: Option<Vec<Cell<'a>>>,
    },
    Truncate {
        relations: Vec<u32>,
    },
    /// A commit, an origin or a type.
    Other,
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn word(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        let name = self.0.split_off(..self.0.iter().position(|&byte| byte == 0)?)?;
        self.take::<1>().map(|_| name)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..u16::from_be_bytes(self.take()?)).map(|_| item(self)).collect()
    }

    /// The row that comes next, if it has one of these tags.
    fn row(&mut self, tags: &[u8]) -> Option<Option<Vec<Cell<'a>>>> {
        if !self.0.first().is_some_and(|tag| tags.contains(tag)) {
            return Some(None);
        }
        self.take::<1>()?;
        let cell = |bytes: &mut Self| match &bytes.take()? {
            b"n" => Some(Cell::Null),
            b"u" => Some(Cell::Unchanged),
            b"t" => {
                bytes.word().and_then(|length| bytes.0.split_off(..length as usize)).map(Cell::Text)
            }
            _ => None,
        };
        self.list(cell).map(Some)
    }
}

/// `None` if the message is damaged or of an unknown kind.
pub fn parse(message: &[u8]) -> Option<Message<'_>> {
    let mut bytes = Bytes(message);
    let parsed = match &bytes.take()? {
        b"B" => {
            let (commit, _) = (u64::from_be_bytes(bytes.take()?), bytes.take::<8>()?);
            Message::Begin { commit, xid: bytes.word()? }
        }
        b"R" => {
            let (id, ..) = (bytes.word()?, bytes.name()?, bytes.name()?, bytes.take::<1>()?);
            let columns = bytes
                .list(|bytes| Some((bytes.take::<1>()?, bytes.name()?, bytes.take::<8>()?).1))?;
            Message::Relation { id, columns }
        }
        b"I" | b"U" | b"D" => Message::Change {
            relation: bytes.word()?,
            old: bytes.row(b"KO")?,
            new: bytes.row(b"N")?,
        },
        b"T" => {
            let (count, _) = (bytes.word()?, bytes.take::<1>()?);
            Message::Truncate {
                relations: (0..count).map(|_| bytes.word()).collect::<Option<_>>()?,
            }
        }
        b"C" | b"O" | b"Y" => return Some(Message::Other),
        _ => return None,
    };
    bytes.0.is_empty().then_some(parsed)
}
