//! What every node exports, indexed so that a query costs about as much as its answer.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::Reclass;
use imprint_data::diagnostic::Diagnostics;
use imprint_data::engine::overlay::{Comparison, Connective, Inventory, Query, Resolver, Tree};
use imprint_data::memo::Memo;
use imprint_data::python::equality_key;
use imprint_data::value::{Map, Value};

/// Answers that depend on the asking node may each be as large as the fleet, so few are kept.
const CACHED_PER_NODE_ANSWERS: usize = 64;

/// An environment, or `None` for all of them.
type QueryScope = Option<Arc<str>>;
type Answers = Memo<(QueryScope, String, Vec<String>), Result<Value, Diagnostics>>;

pub(crate) struct Exports {
    /// In the order of the nodes' names. It is filled when the first query is asked.
    nodes: OnceLock<Vec<Exporter>>,
    columns: Memo<(QueryScope, Vec<String>), Arc<Column>>,
    shared_answers: Answers,
    per_node_answers: Answers,
}

struct Exporter {
    name: Arc<str>,
    /// Unknown if the node's own file cannot be read.
    environment: QueryScope,
    exported: Exported,
}

enum Exported {
    Values(Map),
    /// Some export cannot be resolved, which matters only to a query that reads it.
    Unresolved {
        parameters: Tree,
        exports: Tree,
    },
    Broken(Diagnostics),
}

/// One export of the nodes in one scope. Nodes are given by their position among all.
#[derive(Default)]
struct Column {
    /// Each with its equality key.
    values: HashMap<usize, (Value, String)>,
    present: Vec<usize>,
    by_value: HashMap<String, Vec<usize>>,
    broken_nodes: Diagnostics,
    broken_values: Diagnostics,
}

impl Default for Exports {
    fn default() -> Self {
        Self {
            nodes: OnceLock::new(),
            columns: Memo::default(),
            shared_answers: Memo::default(),
            per_node_answers: Memo::bounded(CACHED_PER_NODE_ANSWERS),
        }
    }
}

/// The inventory as one node sees it.
pub(crate) struct View<'a> {
    pub inventory: &'a Reclass,
    pub scope: QueryScope,
}

impl Inventory for View<'_> {
    fn answer(&self, query: &Query, operands: &[Value]) -> Result<Value, Diagnostics> {
        let exports = &self.inventory.exports;
        let answers = if query.reads_parameters() {
            &exports.per_node_answers
        } else {
            &exports.shared_answers
        };
        let question = (
            self.scope.clone(),
            query.text.clone(),
            operands.iter().map(equality_key).collect::<Vec<_>>(),
        );
        answers
            .get_or_make(&question, || self.compute(query, &question.2))
            .map_err(|problems| {
                problems
                    .iter()
                    .map(|problem| problem.clone().also(&query.span, "this query needs it"))
                    .collect()
            })
    }
}

impl View<'_> {
    fn compute(&self, query: &Query, operands: &[String]) -> Result<Value, Diagnostics> {
        let selected = query
            .select
            .as_ref()
            .map(|path| self.column(path, query))
            .transpose()?;
        let mut tests = Vec::new();
        for (comparison, operand) in query.comparisons.iter().zip(operands) {
            tests.push(Test {
                comparison,
                operand,
                column: self.column(&comparison.export, query)?,
            });
        }
        let candidates = match (tests.is_empty(), &selected) {
            (true, Some(column)) => column.present.clone(),
            _ => candidates(&tests),
        };
        let nodes = self.nodes();
        let matching = candidates.into_iter().filter(|&node| {
            tests
                .iter()
                .fold(true, |so_far, test| match test.comparison.connective {
                    Connective::And => so_far && test.holds_for(node),
                    Connective::Or => so_far || test.holds_for(node),
                })
        });
        let named = matching.filter_map(|node| Some((node, nodes.get(node)?.name.clone())));
        Ok(match selected {
            Some(column) => {
                let entry = |(node, name)| Some((name, column.values.get(&node)?.0.clone()));
                named.filter_map(entry).collect::<Map>().into()
            }
            None => named.map(|(_, name)| name).collect(),
        })
    }

    fn column(&self, path: &[String], query: &Query) -> Result<Arc<Column>, Diagnostics> {
        let key = (self.scope.clone(), path.to_vec());
        let column = self
            .inventory
            .exports
            .columns
            .get_or_make(&key, || Arc::new(self.make_column(path)));
        let config = &self.inventory.config;
        if !config.ignore_failed_node && !column.broken_nodes.is_empty() {
            return Err(column.broken_nodes.clone());
        }
        if !query.ignore_errors && !config.ignore_failed_render && !column.broken_values.is_empty()
        {
            return Err(column.broken_values.clone());
        }
        Ok(column)
    }

    fn make_column(&self, path: &[String]) -> Column {
        let mut column = Column::default();
        let in_scope = |node: &Exporter| {
            self.scope.is_none() || node.environment.is_none() || node.environment == self.scope
        };
        for (position, node) in self
            .nodes()
            .iter()
            .enumerate()
            .filter(|(_, node)| in_scope(node))
        {
            let attribute = |problems: &Diagnostics, into: &mut Diagnostics| {
                into.extend(
                    problems
                        .iter()
                        .map(|problem| problem.clone().note(format!("on the node {}", node.name))),
                );
            };
            let value = match &node.exported {
                Exported::Values(values) => values.get_path(path).cloned(),
                Exported::Unresolved {
                    parameters,
                    exports,
                } => {
                    let value = Resolver::new(parameters, &self.inventory.config.rules)
                        .value_at(exports, path);
                    value
                        .inspect_err(|problems| attribute(problems, &mut column.broken_values))
                        .unwrap_or_default()
                }
                Exported::Broken(problems) => {
                    attribute(problems, &mut column.broken_nodes);
                    None
                }
            };
            if let Some(value) = value {
                let key = equality_key(&value);
                column.present.push(position);
                column
                    .by_value
                    .entry(key.clone())
                    .or_default()
                    .push(position);
                column.values.insert(position, (value, key));
            }
        }
        column
    }

    fn nodes(&self) -> &[Exporter] {
        let inventory = self.inventory;
        inventory.exports.nodes.get_or_init(|| {
            inventory
                .names
                .iter()
                .map(|name| exporter(inventory, name))
                .collect()
        })
    }
}

fn exporter(inventory: &Reclass, name: &Arc<str>) -> Exporter {
    let mut environment = None;
    let ancestry = inventory.node(name).and_then(|(node, path)| {
        environment = Some(inventory.environment_of(&node));
        super::Ancestry::of(inventory, node, path)
    });
    let exported = ancestry.map_or_else(Exported::Broken, |ancestry| {
        let exports = ancestry.exports(inventory);
        let parameters = if exports.is_empty() {
            Tree::default()
        } else {
            ancestry.parameters(inventory)
        };
        let values = Resolver::new(&parameters, &inventory.config.rules).resolve(&exports);
        values.map_or_else(
            |_| Exported::Unresolved {
                parameters,
                exports,
            },
            Exported::Values,
        )
    });
    Exporter {
        name: name.clone(),
        environment,
        exported,
    }
}

struct Test<'a> {
    comparison: &'a Comparison,
    /// As an equality key.
    operand: &'a String,
    column: Arc<Column>,
}

impl Test<'_> {
    /// A node without the export passes neither `==` nor `!=`.
    fn holds_for(&self, node: usize) -> bool {
        self.column
            .values
            .get(&node)
            .is_some_and(|(_, key)| (key == self.operand) == self.comparison.equal)
    }

    fn candidates(&self) -> &[usize] {
        if self.comparison.equal {
            self.column
                .by_value
                .get(self.operand)
                .map_or(&[], Vec::as_slice)
        } else {
            &self.column.present
        }
    }
}

/// Every node that passes the tests is among these, in order.
fn candidates(tests: &[Test]) -> Vec<usize> {
    let mut sets: Vec<&[usize]> = Vec::new();
    for test in tests {
        let more = test.candidates();
        match test.comparison.connective {
            Connective::And
                if !sets.is_empty()
                    && sets.iter().map(|set| set.len()).sum::<usize>() <= more.len() => {}
            Connective::And => sets = vec![more],
            Connective::Or => sets.push(more),
        }
    }
    let mut all = sets.concat();
    all.sort_unstable();
    all.dedup();
    all
}
