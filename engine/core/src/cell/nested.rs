//! Cells of arrays that are built from other arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, GenericListViewArray, MapArray, OffsetSizeTrait, StructArray, UnionArray,
    downcast_dictionary_array, downcast_run_array,
};
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_schema::DataType;

use super::{Cell, Encoder, INVALID, NULL, hash_cells};
use crate::rules::{Domain, Member};

impl<'a> Encoder<'a> {
    pub(super) fn encode_dictionary(
        &mut self,
        array: &dyn Array,
        rows: Range<usize>,
        out: &mut [Cell],
    ) {
        let values = array.as_any_dictionary().values();
        let cells = match self.dictionary.take() {
            Some((known, cells)) if Arc::ptr_eq(&known, values) => cells,
            Some((known, cells)) if known.to_data().ptr_eq(&values.to_data()) => cells,
            _ => self.cells(values, 0..values.len()),
        };
        downcast_dictionary_array! {
            array => for (out, key) in out.iter_mut().zip(&array.keys().values()[rows]) {
                // The key under a NULL may be out of range.
                *out = cells.get(key.as_usize()).copied().unwrap_or(NULL);
            },
            other => unreachable!("{other} is no dictionary")
        }
        self.dictionary = Some((values.clone(), cells));
    }

    pub(super) fn encode_runs(&mut self, array: &dyn Array, rows: Range<usize>, out: &mut [Cell]) {
        downcast_run_array! {
            array => {
                let runs = array.get_physical_index(rows.start)..array.get_physical_index(rows.end - 1) + 1;
                let first = array.run_ends().offset() + rows.start;
                let ends = &array.run_ends().values()[runs.clone()];
                let mut filled = 0;
                for (cell, end) in self.cells(array.values(), runs).into_iter().zip(ends) {
                    let end = (end.as_usize() - first).min(out.len());
                    out[filled..end].fill(cell);
                    filled = end;
                }
            },
            other => unreachable!("{other} has no runs")
        }
    }

    pub(super) fn encode_lists(&mut self, array: &dyn Array, rows: Range<usize>, out: &mut [Cell]) {
        let (items, spans) = match array.data_type() {
            DataType::List(_) => {
                (array.as_list::<i32>().values(), spans(array.as_list::<i32>().offsets(), rows))
            }
            DataType::LargeList(_) => {
                (array.as_list::<i64>().values(), spans(array.as_list::<i64>().offsets(), rows))
            }
            DataType::ListView(_) => (
                array.as_list_view::<i32>().values(),
                view_spans(array.as_list_view::<i32>(), rows),
            ),
            DataType::LargeListView(_) => (
                array.as_list_view::<i64>().values(),
                view_spans(array.as_list_view::<i64>(), rows),
            ),
            _ => {
                let lists = array.as_fixed_size_list();
                let size = lists.value_length() as usize;
                (lists.values(), rows.map(|row| row * size..(row + 1) * size).collect())
            }
        };
        let seed = self.seed;
        self.children[0].for_each_span(items, &spans, |at, cells| out[at] = combine(cells, seed));
    }

    pub(super) fn encode_maps(&mut self, array: &MapArray, rows: Range<usize>, out: &mut [Cell]) {
        let spans = spans(array.offsets(), rows);
        let all = spans[0].start..spans[spans.len() - 1].end;
        let keys = self.children[0].cells(array.keys(), all.clone());
        let values = self.children[1].cells(array.values(), all.clone());
        let mut entries: Vec<[Cell; 2]> = keys.into_iter().zip(values).map(Into::into).collect();
        for (out, span) in out.iter_mut().zip(spans) {
            let entries = &mut entries[span.start - all.start..span.end - all.start];
            // Stable, because among entries with one key the order decides which counts.
            entries.sort_by_key(|[key, _]| *key);
            *out = combine(entries.as_flattened(), self.seed);
        }
    }

    pub(super) fn encode_structs(
        &mut self,
        array: &StructArray,
        rows: Range<usize>,
        out: &mut [Cell],
    ) {
        let (side, members) = (self.side as usize, self.members());
        let mut cells = vec![NULL; members.len() * out.len()];
        for (place, (member, encoder)) in members.iter().zip(&mut self.children).enumerate() {
            if let Some(at) = member.positions[side] {
                encoder.encode(array.column(at), rows.start, out);
                let column = cells[place..].iter_mut().step_by(members.len());
                column.zip(&*out).for_each(|(cell, value)| *cell = *value);
            }
        }
        for (row, out) in out.iter_mut().enumerate() {
            *out = combine(&cells[row * members.len()..][..members.len()], self.seed);
        }
    }

    pub(super) fn encode_unions(
        &mut self,
        array: &UnionArray,
        rows: Range<usize>,
        out: &mut [Cell],
    ) {
        let (side, seed, members) = (self.side as usize, self.seed, self.members());
        let type_ids: Vec<i8> = array.fields().iter().map(|(id, _)| id).collect();
        for (place, (member, encoder)) in members.iter().zip(&mut self.children).enumerate() {
            let Some(id) = member.positions[side].map(|at| type_ids[at]) else { continue };
            let chosen: Vec<usize> = rows.clone().filter(|&row| array.type_id(row) == id).collect();
            let spans: Vec<_> =
                chosen.iter().map(|&row| array.value_offset(row)).map(|at| at..at + 1).collect();
            encoder.for_each_span(array.child(id), &spans, |at, cells| {
                out[chosen[at] - rows.start] = match cells[0] {
                    NULL => NULL,
                    value => combine(&[place as Cell, value], seed),
                };
            });
        }
    }

    fn members(&self) -> &'a [Member] {
        match self.domain {
            Domain::Struct(members) | Domain::Union(members) => members,
            _ => &[],
        }
    }

    /// Gives `visit` each span's position and cells. Spans that lie close are encoded together.
    fn for_each_span(
        &mut self,
        array: &dyn Array,
        spans: &[Range<usize>],
        mut visit: impl FnMut(usize, &[Cell]),
    ) {
        /// Encoding this many values that no span needs costs about as much as one more dispatch.
        const GAP: usize = 16;
        let mut at = 0;
        for near in spans.chunk_by(|a, b| (a.end..=a.end + GAP).contains(&b.start)) {
            let first = near[0].start;
            let cells = self.cells(array, first..near[near.len() - 1].end);
            for span in near {
                visit(at, &cells[span.start - first..span.end - first]);
                at += 1;
            }
        }
    }
}

pub(super) fn combine(cells: &[Cell], seed: u64) -> Cell {
    if cells.contains(&INVALID) { INVALID } else { hash_cells(cells, seed) }
}

fn spans<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>, rows: Range<usize>) -> Vec<Range<usize>> {
    rows.map(|row| offsets[row].as_usize()..offsets[row + 1].as_usize()).collect()
}

fn view_spans<O: OffsetSizeTrait>(
    lists: &GenericListViewArray<O>,
    rows: Range<usize>,
) -> Vec<Range<usize>> {
    let span = |row| {
        let start = lists.value_offset(row).as_usize();
        start..start + lists.value_size(row).as_usize()
    };
    rows.map(span).collect()
}
