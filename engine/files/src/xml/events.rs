//! An XML document as openings, text and closings. It is checked to be whole, and no entity is
//! resolved but XML's own.

use std::io::{BufReader, Read, Take};

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use tabdelta_core::{BoxError, Place, ReadError};

use crate::decode::NOT_UTF8;
use crate::input::{self, Input};
use crate::limits::{DEEPEST, longest_record, too_deep, too_long};

/// The one attribute that keeps its prefix, so that it never meets a plain `type`.
pub(super) const TYPE: &str = "xsi:type";

/// Names are without their namespace's prefix.
pub(super) enum Step {
    Open { name: String, attributes: Vec<(String, String)>, is_nil: bool },
    Text(String),
    Close,
}

pub(super) struct Events<'a> {
    input: &'a Input,
    reader: Reader<Take<BufReader<input::Reader>>>,
    buffer: Vec<u8>,
    /// How many elements are open.
    pub depth: usize,
    has_root: bool,
    /// The line on which the last step started.
    pub line: u64,
}

impl<'a> Events<'a> {
    pub fn new(input: &'a Input) -> Self {
        let mut reader = Reader::from_reader(input.buffered().take(0));
        reader.config_mut().expand_empty_elements = true;
        Events { input, reader, buffer: Vec::new(), depth: 0, has_root: false, line: 1 }
    }

    /// What is read from here until the next call counts as one record, against the limit on those.
    pub fn start_record(&mut self) {
        self.reader.get_mut().set_limit(longest_record(self.input.budget) as u64);
    }

    pub fn next(&mut self) -> Result<Option<Step>, ReadError> {
        let step = self.step();
        match self.reader.get_ref().limit() {
            0 => Err(self
                .error(too_long(self.input.budget, "does --record name the element of one row?"))),
            _ => step.map_err(|cause| self.error(cause)),
        }
    }

    pub fn error(&self, cause: impl Into<BoxError>) -> ReadError {
        ReadError::at(Place::Line(self.line), cause)
    }

    fn step(&mut self) -> Result<Option<Step>, BoxError> {
        loop {
            self.line += memchr::memchr_iter(b'\n', &self.buffer).count() as u64;
            self.buffer.clear();
            let event =
                self.reader.read_event_into(&mut self.buffer).map_err(|cause| match cause {
                    quick_xml::Error::Encoding(_) => NOT_UTF8.to_string(),
                    cause => format!("the XML is cut short or damaged ({cause})"),
                })?;
            let text = match event {
                Event::Start(_) if self.depth == DEEPEST => return Err(too_deep().into()),
                Event::Start(_) if self.depth == 0 && self.has_root => {
                    return Err("a second root element starts here".into());
                }
                Event::Start(element) => {
                    (self.depth, self.has_root) = (self.depth + 1, true);
                    return opening(&element).map(Some);
                }
                Event::End(_) => {
                    self.depth -= 1;
                    return Ok(Some(Step::Close));
                }
                Event::Eof if self.depth == 0 && self.has_root => {
                    return Ok(None);
                }
                Event::Eof => {
                    return Err(
                        "the XML ends before its root element is closed, so the file is cut short"
                            .into(),
                    );
                }
                Event::Text(text) => text.xml10_content().into_owned(),
                Event::CData(text) => text.xml10_content().into_owned(),
                Event::GeneralRef(entity) => {
                    match (entity.resolve_char_ref()?, resolve_predefined_entity(&entity)) {
                        (Some(character), _) => character.into(),
                        (_, Some(text)) => text.into(),
                        _ => return Err(format!(
                            "the entity &{}; is not one of XML's own, and no others are resolved",
                            &*entity
                        )
                        .into()),
                    }
                }
                _ => continue,
            };
            match self.depth {
                0 if text.trim().is_empty() => {}
                0 => return Err("there is text here, outside the root element".into()),
                _ => return Ok(Some(Step::Text(text))),
            }
        }
    }
}

fn opening(element: &BytesStart<'_>) -> Result<Step, BoxError> {
    let (mut attributes, mut is_nil) = (Vec::new(), false);
    for attribute in element.attributes() {
        let attribute = attribute?;
        let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
        match attribute.key.0.split_once(':').unwrap_or(("", attribute.key.0)) {
            ("xmlns", _) | ("", "xmlns") => {}
            ("xsi", "type") => {
                attributes.push((TYPE.into(), value.rsplit(':').next().unwrap_or_default().into()))
            }
            (prefix, "nil") if !prefix.is_empty() => is_nil = matches!(&*value, "true" | "1"),
            (_, name) => attributes.push((name.into(), value.into())),
        }
    }
    Ok(Step::Open { name: element.local_name().as_ref().into(), attributes, is_nil })
}
