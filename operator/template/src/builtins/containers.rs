//! The methods of Python's `list` and `dict`.

use minijinja::Value;

use super::sequences::{Key, without_keys};
use super::{Args, Functions, globals, intrinsics};
use crate::error::{Fallible, invalid};
use crate::python::collections::{self, Contents, Flavor, change, members};
use crate::python::{lookup, operators};
use crate::run::Run;

pub(super) const LIST_METHODS: Functions = &[
    ("index", |run, args| index(run, args).map(|(_, index)| index.into())),
    ("count", count),
    ("copy", intrinsics::list),
    ("append", append),
    ("extend", extend),
    ("insert", insert),
    ("pop", pop),
    ("remove", remove),
    ("sort", sort),
    ("reverse", |run, args| rearrange(run, args, |contents| contents.items.reverse())),
    ("clear", clear),
];

pub(super) const DICT_METHODS: Functions = &[
    ("keys", |run, args| view(run, args, "dict_keys", members)),
    ("values", |run, args| view(run, args, "dict_values", values)),
    ("items", |run, args| view(run, args, "dict_items", collections::entries)),
    ("get", get),
    ("copy", copy),
    ("update", update),
    ("setdefault", set_default),
    ("pop", pop_key),
    ("clear", clear),
];

fn length(container: &Value) -> usize {
    container.len().unwrap_or(0)
}

/// Makes a change that may move every member. Returns `None`, as Python does.
fn shuffle(run: &mut Run, container: &Value, edit: impl FnOnce(&mut Contents)) -> Fallible {
    run.step(length(container) / 8)?;
    change(run, container, edit).map(Value::from)
}

fn rearrange(run: &mut Run, args: Args, edit: fn(&mut Contents)) -> Fallible {
    let [container] = args.exactly()?;
    shuffle(run, &container, edit)
}

fn clear(run: &mut Run, args: Args) -> Fallible {
    rearrange(run, args, |contents| *contents = Contents::default())
}

fn index(run: &mut Run, args: Args) -> Fallible<(Value, usize)> {
    let [list, wanted] = args.exactly()?;
    let index =
        operators::position(run, &list, &wanted)?.ok_or_else(|| invalid("the value is not in the list"))?;
    Ok((list, index))
}

fn count(run: &mut Run, args: Args) -> Fallible {
    let [list, wanted] = args.exactly()?;
    let matches = collections::iterate(&list)?.map(|member| operators::equal(run, &member, &wanted));
    matches.map(|equal| equal.map(usize::from)).sum::<Fallible<usize>>().map(Value::from)
}

fn make_room(run: &mut Run, list: &Value, more: &[Value]) -> Fallible<()> {
    run.grow(length(list).saturating_mul(size_of::<Value>()), size_of_val(more))
}

fn add_to_end(run: &mut Run, list: &Value, more: Vec<Value>) -> Fallible {
    make_room(run, list, &more)?;
    change(run, list, |contents| contents.items.extend(more)).map(Value::from)
}

fn append(run: &mut Run, args: Args) -> Fallible {
    let [list, member] = args.exactly()?;
    add_to_end(run, &list, vec![member])
}

fn extend(run: &mut Run, args: Args) -> Fallible {
    let [list, more] = args.exactly()?;
    let more = members(run, &more)?;
    add_to_end(run, &list, more)
}

/// Counts a negative index from the end.
fn resolve(list: &Value, index: i128) -> i128 {
    if index < 0 { index + length(list) as i128 } else { index }
}

fn insert(run: &mut Run, args: Args) -> Fallible {
    let [list, index, member] = args.bind(["self", "index", "object"])?;
    let (list, member) = (list.required()?, member.required()?);
    let index = usize::try_from(resolve(list, index.int()?.unwrap_or(0))).unwrap_or(0).min(length(list));
    make_room(run, list, std::slice::from_ref(member))?;
    shuffle(run, list, |contents| contents.items.insert(index, member.clone()))
}

fn take_out(run: &mut Run, list: &Value, index: usize) -> Fallible {
    run.step((length(list) - index) / 8)?;
    change(run, list, |contents| contents.items.remove(index))
}

fn pop(run: &mut Run, args: Args) -> Fallible {
    let [list, index] = args.bind(["self", "index"])?;
    let list = list.required()?;
    let index = usize::try_from(resolve(list, index.int()?.unwrap_or(-1))).ok();
    take_out(
        run,
        list,
        index.filter(|index| *index < length(list)).ok_or_else(|| invalid("no member at that index"))?,
    )
}

fn remove(run: &mut Run, args: Args) -> Fallible {
    let (list, index) = index(run, args)?;
    take_out(run, &list, index).map(|_| ().into())
}

fn sort(run: &mut Run, args: Args) -> Fallible {
    let [list, reverse] = args.bind(["self", "reverse"])?;
    let members = members(run, list.required()?)?;
    let key = Key { attribute: None, default: None, case_sensitive: true };
    let sorted = without_keys(key.sort(run, members, reverse.flag(false))?);
    shuffle(run, list.required()?, |contents| contents.items = sorted)
}

fn values(run: &mut Run, dict: &Value) -> Fallible<Vec<Value>> {
    let pairs = collections::pairs(run, dict)?;
    run.collect(without_keys(pairs))
}

fn view(
    run: &mut Run,
    args: Args,
    name: &'static str,
    members: fn(&mut Run, &Value) -> Fallible<Vec<Value>>,
) -> Fallible {
    let [dict] = args.exactly()?;
    let members = members(run, &dict)?;
    collections::sequence(run, Flavor::View(name), members)
}

fn get(run: &mut Run, args: Args) -> Fallible {
    let [dict, key, default] = args.bind_lenient(["self", "key", "default"])?;
    Ok(lookup::get(run, dict.required()?, key.required()?)?.unwrap_or_else(|| default.or(())))
}

fn copy(run: &mut Run, args: Args) -> Fallible {
    let [dict] = args.exactly()?;
    let pairs = collections::pairs(run, &dict)?;
    collections::mapping(run, Flavor::Dict, pairs)
}

fn update(run: &mut Run, args: Args) -> Fallible {
    let ([dict], args) = args.shift()?;
    let pairs = globals::given_pairs(run, args)?;
    pairs
        .into_iter()
        .try_for_each(|(key, value)| collections::insert(run, &dict, key, value))
        .map(Value::from)
}

fn set_default(run: &mut Run, args: Args) -> Fallible {
    let value = get(run, args)?;
    let ([dict, key], _) = args.shift()?;
    collections::insert(run, &dict, key, value.clone()).map(|()| value)
}

fn pop_key(run: &mut Run, args: Args) -> Fallible {
    let [dict, key, default] = args.bind(["self", "key", "default"])?;
    let (dict, key) = (dict.required()?, key.required()?);
    match lookup::get(run, dict, key)? {
        Some(value) => shuffle(run, dict, |contents| drop(contents.entries.shift_remove(key))).map(|_| value),
        None => default.required().cloned().map_err(|_| invalid("the key is not in the dict")),
    }
}
