//! The columns in which soft deletes and history keep their state, under the table's own conventions.

use std::sync::LazyLock;
use std::time::SystemTime;

use chrono::{DateTime, Months, NaiveDateTime, SubsecRound, TimeZone};
use regex::Regex;
use tabdelta_core::{Zone, fold_name};
use tabdelta_load::{Keeps, Refusal};

use super::target::DatabaseTarget;
use crate::Result;
use crate::backend::Backend;
use crate::column::{Class, Column, length_of};
use crate::datum::Datum;
use crate::syntax::Assignment;

/// A version that ends this far ahead is open, as with 9999-12-31 or MySQL's last day in 2038.
const FAR_AHEAD: Months = Months::new(5 * 12);

/// The time in a column's default, if it has a constant one from this millennium on.
static CONSTANT_TIME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[^']*([2-9][0-9]{3}|infinity)[^']*").unwrap());

/// The names that other programs give the marker of a deleted row, and that of a version's end.
static USUAL_NAMES: LazyLock<[(Keeps, Regex); 2]> = LazyLock::new(|| {
    [
        (Keeps::DeletedRows, Regex::new(r"^(_\w+_|_|is_?)?deleted(_?at|_on|_flag)?$").unwrap()),
        (Keeps::Versions, Regex::new(r"^(dbt_|_dlt_)valid_to$").unwrap()),
    ]
});

#[derive(Default)]
pub(super) struct Markers {
    /// In the order that [`Keeps`] gives.
    pub columns: Vec<Column>,
    is_live: Option<String>,
    /// What a row is given when it becomes live.
    pub opening: Vec<Assignment>,
    /// What a row is given when it stops being live.
    pub closing: Vec<Assignment>,
    pub versions: Option<Versions>,
}

/// What keeps a history whole. The conditions are on a row `t`.
pub(super) struct Versions {
    /// That it began or ended after this load's time.
    pub is_from_the_future: String,
    /// That it has no end, although its flag says that it is not current.
    pub is_open_but_not_current: String,
    pub now: NaiveDateTime,
}

/// The classes of the markers that a load makes.
pub(super) fn marker_classes(keeps: Keeps) -> Vec<Class> {
    match keeps {
        Keeps::Nothing => Vec::new(),
        Keeps::DeletedRows => vec![Class::Instant],
        Keeps::Versions => vec![Class::Instant, Class::Instant, Class::Boolean],
    }
}

/// The comment on those, by which a load in another mode knows them under any name.
pub(super) fn kept_by(keeps: Keeps) -> String {
    format!("kept by tabdelta --mode {}", keeps.mode())
}

/// One marker, and what its table can be asked about it.
struct Marker<'a> {
    target: &'a DatabaseTarget,
    backend: &'a dyn Backend,
    column: &'a Column,
    zone: Option<Zone>,
    /// Its name in a row `t`.
    name: String,
}

impl Markers {
    pub fn of(
        target: &DatabaseTarget,
        columns: Vec<Column>,
        zones: &[Option<Zone>],
    ) -> Result<Self> {
        // One moment for the whole load, so that a version ends exactly where the next begins.
        let micros = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as i64;
        let now = DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc();
        let marker = |(column, zone)| Marker::new(target, column, zone);
        let markers =
            match &columns.iter().zip(zones.iter().copied()).map(marker).collect::<Vec<_>>()[..] {
                [deleted] => deleted.for_deleted_rows(now)?,
                [from, to, current] => for_versions([from, to, current], now)?,
                _ => Markers::default(),
            };
        Ok(Markers { columns, ..markers })
    }

    /// That the row `t` is neither deleted nor an old version.
    pub fn is_live(&self) -> &str {
        self.is_live.as_deref().unwrap_or("TRUE")
    }
}

fn for_versions([from, to, current]: [&Marker<'_>; 3], now: NaiveDateTime) -> Result<Markers> {
    from.check_times().and(to.check_times()).and(current.check_flags())?;
    let is_after = |marker: &Marker<'_>, time| {
        let [own, time] =
            [&marker.name, &marker.time(time)].map(|time| marker.backend.sortable_time(time));
        format!("{own} > {time}")
    };
    let is_open = format!("({} IS NULL OR {})", to.name, is_after(to, now + FAR_AHEAD));
    let [yes, no] = [true, false].map(|value| current.flag(value));
    // The flag may have been added to a table that had only the two times.
    let is_live = format!("({0} = {yes} OR {0} IS NULL AND {is_open})", current.name);
    let default = CONSTANT_TIME.find(&to.column.default).map(|time| time.as_str().to_string());
    let open_end = match to.first_value(&format!("{is_live} AND {is_open}"))? {
        Some(own) => own,
        None => default.or((!to.column.nullable).then(|| "9999-12-31".into())),
    };
    let open_end = open_end.map_or("NULL".into(), |end| to.backend.text(&end));
    let has_ended_later =
        format!("NOT {is_open} AND {} = {no} AND {}", current.name, is_after(to, now));
    Ok(Markers {
        opening: vec![from.set(from.time(now)), to.set(open_end), current.set(yes)],
        closing: vec![to.set(to.time(now)), current.set(no.clone())],
        is_live: Some(is_live),
        versions: Some(Versions {
            is_from_the_future: format!("({} OR {has_ended_later})", is_after(from, now)),
            is_open_but_not_current: format!("{is_open} AND {} = {no}", current.name),
            now: from.local(now),
        }),
        columns: Vec::new(),
    })
}

impl<'a> Marker<'a> {
    fn new(target: &'a DatabaseTarget, column: &'a Column, zone: Option<Zone>) -> Self {
        let backend = target.backend();
        Marker { target, backend, column, zone, name: format!("t.{}", backend.quote(&column.name)) }
    }

    fn for_deleted_rows(&self, now: NaiveDateTime) -> Result<Markers> {
        let name = &self.name;
        let (live, opening, closing) = if let Some(per_second) = self.unix_unit()? {
            let own = self.first_value(&format!("({name} IS NULL OR {name} = 0)"))?;
            let is_null = own.map_or(self.column.nullable, |own| own.is_none());
            let now = i128::from(now.and_utc().timestamp_micros()) * per_second / 1_000_000;
            (Some("0".into()), if is_null { "NULL" } else { "0" }.into(), now.to_string())
        } else if self.is_flag() {
            self.check_flags()?;
            (Some(self.flag(false)), self.flag(false), self.flag(true))
        } else {
            self.check_times()?;
            (None, "NULL".into(), self.time(now))
        };
        let is_also_live = live.map(|value| format!(" OR {name} = {value}")).unwrap_or_default();
        Ok(Markers {
            is_live: Some(format!("({name} IS NULL{is_also_live})")),
            opening: vec![self.set(opening)],
            closing: vec![self.set(closing)],
            ..Markers::default()
        })
    }

    /// If it is an integer that holds Unix times, how many of its units make a second.
    fn unix_unit(&self) -> Result<Option<i128>> {
        if !matches!(self.column.class, Class::Integer(_)) {
            return Ok(None);
        }
        let marked = self.first_value(&format!("{} <> 0", self.name))?.flatten();
        match marked.map(|value| (value.len(), value)) {
            None => Ok(self.column.name.to_lowercase().ends_with("at").then_some(1)),
            Some((_, value)) if value == "1" => Ok(None),
            Some((digits @ (9 | 10 | 12 | 13 | 15 | 16 | 18 | 19), _)) => {
                Ok(Some(1000i128.pow((digits as u32 - 8) / 3)))
            }
            Some((_, value)) => {
                Err(self.unfit(&format!("holds {value}, which is neither a flag nor a Unix time")))
            }
        }
    }

    /// Its value in some row that meets a condition, if there is one.
    fn first_value(&self, condition: &str) -> Result<Option<Option<String>>> {
        if !self.target.has(self.column) {
            return Ok(None);
        }
        let asked = format!(
            "SELECT {} FROM {} t WHERE {condition} LIMIT 1",
            self.name, self.target.table.rows
        );
        Ok(self.target.session.connection.lock().query(&asked)?.concat().pop())
    }

    fn is_flag(&self) -> bool {
        matches!(self.column.class, Class::Boolean | Class::Flag | Class::Integer(_))
            || length_of(&self.column.sql_type) == Some(1)
    }

    fn check_flags(&self) -> Result<()> {
        self.check_text(format!("{} NOT IN ('Y', 'N')", self.name))
    }

    fn check_times(&self) -> Result<()> {
        match self.is_flag() {
            true => Err(self.unfit("must hold dates or times")),
            false => self.check_text(format!("length({}) < length('20240101')", self.name)),
        }
    }

    fn check_text(&self, is_odd: String) -> Result<()> {
        match self.column.class.is_text() && self.first_value(&is_odd)?.is_some() {
            true => {
                Err(self
                    .unfit("is text, so it must hold times, or Y and N as a flag of one character"))
            }
            false => Ok(()),
        }
    }

    fn unfit(&self, why: &str) -> tabdelta_core::BoxError {
        Refusal::UnfitTarget(format!("column {:?} {why}", self.column.name)).into()
    }

    fn set(&self, value: String) -> Assignment {
        (self.backend.quote(&self.column.name), value)
    }

    fn flag(&self, value: bool) -> String {
        match self.column.class.is_text() {
            true => self.backend.text(if value { "Y" } else { "N" }),
            false => self.backend.literal(&Datum::Integer(value.into())),
        }
    }

    /// A time in UTC on the column's own clock.
    fn local(&self, time: NaiveDateTime) -> NaiveDateTime {
        let zone = self.zone.filter(|_| self.column.class != Class::Instant);
        zone.map_or(time, |zone| zone.from_utc_datetime(&time).naive_local())
    }

    /// It is cut to the column's precision, since a server would round it up into the future.
    fn time(&self, time: NaiveDateTime) -> String {
        let sql_type = &self.column.base_type;
        let is_bare = !sql_type.contains(' ')
            && !self.column.class.is_text()
            && !self.backend.traits().is_loosely_typed;
        let places = sql_type.split(['(', ')']).nth(1).and_then(|places| places.parse().ok());
        let time = self.local(time.trunc_subsecs(places.unwrap_or(if is_bare { 0 } else { 6 })));
        match self.column.class {
            Class::Date => self.backend.text(&time.date().to_string()),
            Class::Instant => self.backend.instant(self.column, time),
            _ => self.backend.text(&time.to_string()),
        }
    }
}

impl DatabaseTarget {
    /// A column that the source does not fill may be a marker of another mode, whose deleted rows and
    /// old versions this one would take for live rows.
    pub fn refuse_other_modes(&self) -> Result<()> {
        for column in self.unloaded().filter(|_| !self.options.allow_reset) {
            for (keeps, usual) in
                USUAL_NAMES.iter().filter(|(keeps, _)| *keeps != self.policy().keeps)
            {
                let (name, names) = (fold_name(&column.name), self.options.markers(*keeps));
                // For a history, its second marker: only a closed version has an end.
                let is_named = usual.is_match(&name) || fold_name(names[names.len() / 2]) == name;
                if column.comment.contains(&kept_by(*keeps))
                    || is_named && self.is_marked(column, *keeps)?
                {
                    return Err(Refusal::OtherMode {
                        mode: keeps.mode(),
                        column: column.name.clone(),
                    }
                    .into());
                }
            }
        }
        Ok(())
    }

    /// Whether a column of a marker's name is in use as one.
    fn is_marked(&self, column: &Column, keeps: Keeps) -> Result<bool> {
        let marker = Marker::new(self, column, None);
        let is_begin =
            |own: &&Column| fold_name(&own.name) == fold_name(&self.options.valid_from_column);
        let is_marked = match self.unloaded().find(is_begin).filter(|_| keeps == Keeps::Versions) {
            Some(begin) => format!("{} IS NOT NULL", Marker::new(self, begin, None).name),
            None if marker.is_flag() => format!("{} <> {}", marker.name, marker.flag(false)),
            None => format!("{} IS NOT NULL", marker.name),
        };
        Ok(marker.first_value(&is_marked)?.is_some())
    }
}
