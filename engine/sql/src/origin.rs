//! The columns that a query reads, and the conventions of their text.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_schema::{DataType, Field};
use tabdelta_core::{Error, Kind, Options, Spelling, TableView, Tag};

use crate::types::true_type;

/// A column of a table, as a value comes from it. Two are equal if they are the very same one.
#[derive(Clone)]
pub(crate) struct Origin {
    column: Arc<Column>,
    /// Whether neither its source nor the query has declared a type. See [`TableView::is_open`].
    pub is_open: bool,
}

pub(crate) struct Column {
    /// As its source stores it, with the kind that the options declare.
    pub field: Field,
    pub true_type: DataType,
    /// The zone that the options give it.
    pub zone: Option<Arc<str>>,
    /// Whether it is from a text file or a sheet, where a date is just text.
    pub is_saved_text: bool,
    pub blank_is_null: bool,
    /// For dates, and for numbers: whether the query reads its text so, and how that is spelled.
    conventions: [(AtomicBool, OnceLock<Spelling>); 2],
    /// Whether the query puts its text in order, and what that stands for.
    order: (AtomicBool, OnceLock<Option<Kind>>),
}

impl Origin {
    /// A column that no table can be asked about, such as a struct's member.
    pub fn of(field: Field, options: &Options) -> Origin {
        Origin::new(field, options, false, false)
    }

    fn new(field: Field, options: &Options, is_saved_text: bool, blank_is_null: bool) -> Origin {
        let zone = options.timezone_of(field.name()).map(Arc::from);
        let column = Arc::new(Column {
            true_type: true_type(&field, zone.as_ref()),
            field,
            zone,
            is_saved_text,
            blank_is_null,
            conventions: Default::default(),
            order: Default::default(),
        });
        Origin { column, is_open: false }
    }

    /// Each of a table's columns.
    pub fn all(table: &TableView<'_>) -> Vec<Origin> {
        let blank_is_null = table.source.empty_is_null();
        let is_saved_text = blank_is_null || table.source.text_format().is_some();
        let origin = |(at, field): (usize, Field)| Origin {
            is_open: table.is_open(at),
            ..Origin::new(field, table.options, is_saved_text, blank_is_null)
        };
        table.declared().into_iter().enumerate().map(origin).collect()
    }

    /// Whether its values as they are stored would compare or sort wrongly.
    pub fn needs_reading(&self) -> bool {
        self.true_type != *self.field.data_type() || self.wrapping().is_some()
    }

    /// The tag of text that holds more than its value: quotes, or padding.
    pub fn wrapping(&self) -> Option<Tag> {
        Tag::of(&self.field).filter(|tag| matches!(tag, Tag::Padded | Tag::Mixed | Tag::JsonValue))
    }

    /// Asks for [`learn`] to settle a convention.
    pub fn ask(&self, is_number: bool) {
        self.conventions[usize::from(is_number)].0.store(true, Relaxed);
    }

    /// The kind in whose order its text stands, once [`learn_orders`] has looked.
    pub fn order(&self) -> Option<Kind> {
        let is_text = self.is_open && self.true_type.is_string();
        self.order.0.fetch_or(is_text, Relaxed);
        self.order.1.get().copied().flatten().filter(|_| is_text)
    }

    /// What a person should know of how the query has read it.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let name = self.field.name();
        let spellings = self.conventions.iter().filter_map(|(_, learned)| learned.get());
        let spellings = spellings.filter(|spelling| **spelling != Spelling::Plain);
        spellings.map(move |spelling| format!("the SQL reads column {name:?} with {spelling}"))
    }

    pub fn spelling(&self, is_number: bool) -> Spelling {
        let learned = self.conventions[usize::from(is_number)].1.get().cloned();
        Spelling::of(&self.field).or(learned).unwrap_or(Spelling::Plain)
    }
}

/// Samples the text that a query puts in order. Returns whether the query must be planned again.
pub(crate) fn learn_orders(table: &TableView<'_>, origins: &[Origin]) -> Result<bool, Error> {
    let mut has_changed = false;
    for (at, origin) in origins.iter().enumerate().filter(|(_, own)| own.order.0.load(Relaxed)) {
        let kind = table.apparent_kind(at)?;
        has_changed |= origin.order.1.get_or_init(|| kind).is_some();
    }
    Ok(has_changed)
}

/// Settles the conventions that were asked for, by reading those of the table's columns.
pub(crate) fn learn(table: &TableView<'_>, origins: &[Origin]) -> Result<(), Error> {
    for is_number in [true, false] {
        let convention = |at: usize| &origins[at].conventions[usize::from(is_number)];
        let is_open = |&at: &usize| {
            convention(at).0.load(Relaxed) && Spelling::of(&origins[at].field).is_none()
        };
        let asked: Vec<usize> = (0..origins.len()).filter(is_open).collect();
        for (&at, spelling) in asked.iter().zip(table.conventions(&asked, is_number)?) {
            convention(at).1.get_or_init(|| spelling);
        }
    }
    Ok(())
}

impl std::ops::Deref for Origin {
    type Target = Column;

    fn deref(&self) -> &Column {
        &self.column
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Origin) -> bool {
        Arc::ptr_eq(&self.column, &other.column) && self.is_open == other.is_open
    }
}

impl Eq for Origin {}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.field.name().hash(state);
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.field.name().fmt(f)
    }
}
