//! Finds the element that is a row.

use std::collections::HashMap;

use tabdelta_core::{ReadError, fold_name};

use super::events::{Events, Step, TYPE};
use crate::input::Input;
use crate::limits::{MOST_COLUMNS, too_wide};

/// All the elements that have one path.
#[derive(Default)]
struct Node {
    /// The names from the root's on.
    path: Vec<String>,
    children: HashMap<String, usize>,
    count: u64,
    /// The parent's count when one was last opened.
    last_parent: u64,
    repeats: bool,
    has_fields: bool,
    has_key: bool,
}

/// The path of the rows, or `None` if the document has no element that could be one.
pub(super) fn find_records(
    input: &Input,
    key: &[String],
) -> Result<Option<Vec<String>>, ReadError> {
    let nodes = outline(input, key)?;
    let outermost = |is_fit: &dyn Fn(&Node) -> bool| {
        let (mut found, mut unseen) =
            (Vec::new(), nodes[1].children.values().copied().collect::<Vec<_>>());
        while let Some(at) = unseen.pop() {
            if is_fit(&nodes[at]) {
                found.push(at)
            } else {
                unseen.extend(nodes[at].children.values())
            }
        }
        found.sort_unstable();
        found
    };
    let attempts = [
        outermost(&|node| node.has_key),
        outermost(&|node| node.has_fields && node.repeats),
        outermost(&|node| node.has_fields),
    ];
    let Some(mut found) = attempts.into_iter().find(|found| !found.is_empty()) else {
        return Ok(None);
    };
    // One element with the key may be a wrapper or a heading, if elements with the key repeat elsewhere.
    if found.iter().any(|&at| nodes[at].count == 1 && nodes[at].has_key) {
        found.extend(
            outermost(&|node| node.has_key && node.count > 1)
                .into_iter()
                .filter(|at| !found.contains(at))
                .collect::<Vec<_>>(),
        );
    }
    let names: Vec<String> = found
        .iter()
        .take(10)
        .map(|&at| format!("<{}>", nodes[at].path.last().map_or("", String::as_str)))
        .collect();
    match found[..] {
        [only] => Ok(Some(nodes[only].path.clone())),
        _ => Err(format!(
            "name the element that is a row with --record; it could be {}",
            names.join(" or ")
        )
        .into()),
    }
}

/// The first node is the document, and the second its root.
fn outline(input: &Input, key: &[String]) -> Result<Vec<Node>, ReadError> {
    let key: Vec<String> = key.iter().map(|name| fold_name(name)).collect();
    let (mut events, mut nodes, mut open) = (Events::new(input), vec![Node::default()], vec![0]);
    loop {
        events.start_record();
        let (name, attributes) = match events.next()? {
            None => return Ok(nodes),
            Some(Step::Open { name, attributes, .. }) => (name, attributes),
            Some(step) => {
                open.pop_if(|_| matches!(step, Step::Close));
                continue;
            }
        };
        let (parent, next) = (open[open.len() - 1], nodes.len());
        let at = nodes[parent].children.get(&name).copied().unwrap_or(next);
        if at > 2 * MOST_COLUMNS {
            return Err(events.error(too_wide()));
        } else if at == next {
            nodes[parent].has_fields = true;
            nodes[parent].has_key |= key.contains(&fold_name(&name));
            nodes[parent].children.insert(name.clone(), at);
            nodes.push(Node {
                path: [&nodes[parent].path[..], &[name]].concat(),
                ..Node::default()
            });
        }
        let (parents, node) = (nodes[parent].count, &mut nodes[at]);
        node.repeats |= node.count > 0 && node.last_parent == parents;
        (node.count, node.last_parent) = (node.count + 1, parents);
        node.has_fields |= attributes.iter().any(|(name, _)| name != TYPE);
        node.has_key =
            node.has_key || attributes.iter().any(|(name, _)| key.contains(&fold_name(name)));
        open.push(at);
    }
}
