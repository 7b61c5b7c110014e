//! The columns of both sides as one list: NEW's, and then those that only OLD has.

use tabdelta_core::{Diff, Side};

pub(crate) struct Layout {
    pub names: Vec<String>,
    /// Each column's position in OLD's rows and in NEW's.
    pub positions: Vec<[Option<usize>; 2]>,
}

impl Layout {
    pub fn of(diff: &Diff<'_>) -> Layout {
        let (schemas, partners) =
            ([Side::Old, Side::New].map(|side| diff.schema(side)), diff.partners());
        let in_new = partners.iter().enumerate().map(|(at, partner)| [*partner, Some(at)]);
        let only_in_old = (0..schemas[0].fields().len())
            .filter(|at| !partners.contains(&Some(*at)))
            .map(|at| [Some(at), None]);
        let positions: Vec<_> = in_new.chain(only_in_old).collect();
        let name = |positions: &[Option<usize>; 2]| {
            [1, 0]
                .into_iter()
                .find_map(|side| Some(schemas[side].field(positions[side]?).name().clone()))
        };
        Layout { names: positions.iter().filter_map(name).collect(), positions }
    }
}
