//! From which rows wait for which, to the wave in which each is written.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use tabdelta_load::Subject;

/// In the order in which each wave writes them.
pub(super) const SUBJECTS: [Subject; 4] =
    [Subject::Deletes, Subject::Updates, Subject::Returning, Subject::Inserts];

/// Each wave costs statements, so in a longer chain the rows that can step aside do.
const MOST_WAVES: u32 = 64;

/// A staged row: its number times four, and the place of its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node(pub i64);

/// Why a row waits. The number is the place of a key among the table's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// It takes a unique value that the other gives up.
    Unique(usize),
    /// It goes, or gives up a value, while the other still refers to it.
    Release(usize),
    /// It will refer to the other.
    Acquire(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    pub first: Node,
    pub then: Node,
    pub cause: Cause,
}

pub(super) struct Schedule {
    /// The wave of each row that is not in the first.
    pub waves: BTreeMap<Node, u32>,
    /// The numbers of the rows that step aside, by the cause and the place of their subject.
    pub aside: BTreeMap<(Cause, usize), BTreeSet<i64>>,
}

impl Node {
    fn place(self) -> usize {
        (self.0 % 4) as usize
    }

    pub fn subject(self) -> Subject {
        SUBJECTS[self.place()]
    }

    pub fn row(self) -> i64 {
        self.0 / 4
    }
}

impl Need {
    /// The row that ends this need by stepping aside.
    pub fn movable(&self) -> Node {
        if matches!(self.cause, Cause::Acquire(_)) { self.then } else { self.first }
    }

    fn is_unique(&self) -> bool {
        matches!(self.cause, Cause::Unique(_))
    }
}

impl Schedule {
    /// A circle that nothing can break stays in one wave, for the server to accept or refuse.
    pub fn new(
        mut needs: Vec<Need>,
        checks_each_row: bool,
        removes_last: bool,
        can_step_aside: impl Fn(&Need) -> bool,
    ) -> Schedule {
        let takes_a_wave = |need: &Need| match need.first.place().cmp(&need.then.place()) {
            std::cmp::Ordering::Equal => checks_each_row || need.is_unique(),
            order => order.is_gt(),
        };
        let mut aside = BTreeMap::<_, BTreeSet<_>>::new();
        let mut loosen = |needs: &mut Vec<Need>, is_due: &dyn Fn(&Need) -> bool| {
            for need in needs.extract_if(.., |need| is_due(need) && can_step_aside(need)) {
                aside
                    .entry((need.cause, need.movable().place()))
                    .or_default()
                    .insert(need.movable().row());
            }
        };
        loosen(&mut needs, &|need| {
            removes_last && need.is_unique() && need.first.subject() == Subject::Deletes
        });
        for is_due in [&Need::is_unique as &dyn Fn(&Need) -> bool, &takes_a_wave] {
            let knots = knots(&needs);
            loosen(&mut needs, &|need| knots[&need.first] == knots[&need.then] && is_due(need));
        }
        let mut waves = waves(&mut needs, &takes_a_wave);
        if waves.values().any(|wave| *wave > MOST_WAVES) {
            loosen(&mut needs, &takes_a_wave);
            waves = self::waves(&mut needs, &takes_a_wave);
        }
        Schedule { waves, aside }
    }

    /// Whether one statement for each write will do.
    pub fn is_plain(&self) -> bool {
        self.waves.is_empty() && self.aside.is_empty()
    }
}

/// A number for each row that rises along every need, and is shared by the rows of a circle.
fn knots(needs: &[Need]) -> HashMap<Node, usize> {
    let (mut graph, mut indexes) = (DiGraph::<Node, ()>::new(), HashMap::new());
    for need in needs {
        let [first, then] = [need.first, need.then]
            .map(|node| *indexes.entry(node).or_insert_with(|| graph.add_node(node)));
        graph.add_edge(first, then, ());
    }
    let knots = kosaraju_scc(&graph).into_iter().rev().enumerate();
    knots
        .flat_map(|(knot, members)| members.into_iter().map(move |at| (at, knot)))
        .map(|(at, knot)| (graph[at], knot))
        .collect()
}

fn waves(needs: &mut [Need], takes_a_wave: &dyn Fn(&Need) -> bool) -> BTreeMap<Node, u32> {
    let knots = knots(needs);
    let mut waves = vec![0; knots.len()];
    needs.sort_by_cached_key(|need| knots[&need.first]);
    for need in needs {
        let [first, then] = [knots[&need.first], knots[&need.then]];
        if first != then {
            waves[then] = waves[then].max(waves[first] + u32::from(takes_a_wave(need)));
        }
    }
    knots
        .into_iter()
        .map(|(node, knot)| (node, waves[knot]))
        .filter(|(_, wave)| *wave > 0)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn updates(pairs: impl IntoIterator<Item = (i64, i64)>) -> Schedule {
        let node = |row| Node(4 * row + 1);
        let need =
            |(first, then)| Need { first: node(first), then: node(then), cause: Cause::Unique(0) };
        Schedule::new(pairs.into_iter().map(need).collect(), false, false, |_| true)
    }

    #[test]
    fn a_chain_takes_waves_and_only_a_circle_steps_aside() {
        let schedule = updates([(2, 1), (1, 0), (5, 6), (6, 5), (6, 7)]);
        let waves: Vec<_> = schedule.waves.iter().map(|(node, wave)| (node.row(), *wave)).collect();
        assert_eq!(waves, [(0, 2), (1, 1), (7, 1)]);
        assert_eq!(
            schedule.aside,
            BTreeMap::from([((Cause::Unique(0), 1), BTreeSet::from([5, 6]))])
        );
    }

    #[test]
    fn a_long_chain_steps_aside_too() {
        let schedule = updates((0..100_000).map(|row| (row, row + 1)));
        assert_eq!(
            (schedule.waves.len(), schedule.aside[&(Cause::Unique(0), 1)].len()),
            (0, 100_000)
        );
    }
}
