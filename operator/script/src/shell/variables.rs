//! What a script declares about its variables, as that decides what bash does with a value.

use std::collections::HashMap;
use std::mem;

use crate::outline::Place;

pub(super) const VARIABLE_NAME: Place = Place::Refused("in the name of a variable");
const LIST_SOURCE: Place = Place::Refused("where `declare` would parse it as a list (write `name=( ... )`)");

struct Block {
    number: usize,
    in_function: bool,
}

#[derive(Default)]
struct Variable {
    /// What an attribute leaves of the values assigned, wherever in the script it is given.
    accepts: Option<Place>,
    is_array: bool,
    /// The depth and number of the block in which it is surely associative.
    associative_in: Option<(usize, usize)>,
    /// Its keys within inner blocks, which a loop or a call may come back to.
    inner_keys: Vec<usize>,
    /// Those of them after which an inner block has made it something else.
    stale_keys: Vec<usize>,
    assigned: Vec<usize>,
    /// Values in `declare name=value`.
    declared: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Variables {
    by_name: HashMap<Vec<u8>, Variable>,
    /// Those that are open.
    blocks: Vec<Block>,
    blocks_seen: usize,
    function_follows: bool,
}

impl Variables {
    /// Opens a block, and gives the depth outside it.
    pub(super) fn enter(&mut self) -> usize {
        let in_function = mem::take(&mut self.function_follows) || self.in_function();
        self.blocks_seen += 1;
        self.blocks.push(Block { number: self.blocks_seen, in_function });
        self.blocks.len() - 1
    }

    pub(super) fn leave(&mut self) {
        self.blocks.pop();
    }

    pub(super) fn leave_to(&mut self, depth: usize) {
        self.blocks.truncate(depth);
    }

    pub(super) fn expect_function(&mut self) {
        self.function_follows = true;
    }

    pub(super) fn in_function(&self) -> bool {
        self.blocks.last().is_some_and(|block| block.in_function)
    }

    fn get(&mut self, name: &[u8]) -> &mut Variable {
        self.by_name.entry(name.to_vec()).or_default()
    }

    pub(super) fn assign(&mut self, name: &[u8], values: &[usize]) {
        if !values.is_empty() {
            self.get(name).assigned.extend(values);
        }
    }

    pub(super) fn assign_by_declare(&mut self, name: &[u8], values: &[usize]) {
        self.get(name).declared.extend(values);
    }

    pub(super) fn accept_only(&mut self, name: &[u8], place: Place) {
        let variable = self.get(name);
        variable.accepts = variable.accepts.max(Some(place));
    }

    pub(super) fn mark_array(&mut self, name: &[u8]) {
        self.get(name).is_array = true;
    }

    /// Holds until the current block ends.
    pub(super) fn set_associative(&mut self, name: &[u8], associative: bool) {
        let block = self.blocks.last().map(|block| (self.blocks.len() - 1, block.number));
        let is_inner = self.depth_below_declaration(name).is_some_and(|depth| depth > 0);
        let variable = self.get(name);
        if is_inner && !associative {
            variable.stale_keys.append(&mut variable.inner_keys);
        }
        variable.associative_in = block.filter(|_| associative);
    }

    /// How many blocks have opened since it was declared associative, if that still holds.
    fn depth_below_declaration(&self, name: &[u8]) -> Option<usize> {
        let (depth, number) = self.by_name.get(name)?.associative_in?;
        (self.blocks.get(depth)?.number == number).then(|| self.blocks.len() - 1 - depth)
    }

    /// A subscript is arithmetic unless the array is known to be associative.
    pub(super) fn key_place(&mut self, name: &[u8], keys: &[usize]) -> Place {
        let Some(depth) = self.depth_below_declaration(name) else { return Place::Integer };
        if depth > 0 {
            self.get(name).inner_keys.extend(keys);
        }
        Place::Text
    }

    /// What follows for the assigned values, once the whole script is read.
    pub(super) fn restrictions(&mut self) -> Vec<(Vec<usize>, Place)> {
        let mut restrictions = Vec::new();
        for (name, variable) in self.by_name.drain() {
            let built_in = match name.as_slice() {
                b"RANDOM" | b"SRANDOM" | b"SECONDS" | b"OPTIND" | b"HISTCMD" | b"BASHPID" => {
                    Some(Place::Integer)
                }
                b"PS4" | b"BASH_ENV" => Some(Place::Refused("in a variable that bash expands as code")),
                _ => None,
            };
            restrictions.extend(variable.accepts.max(built_in).map(|place| (variable.assigned, place)));
            restrictions.push((variable.stale_keys, Place::Integer));
            restrictions.extend(variable.is_array.then_some((variable.declared, LIST_SOURCE)));
        }
        restrictions
    }
}
