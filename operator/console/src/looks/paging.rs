//! Pages, times, and buckets of time.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A time, as the API writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
pub(crate) struct Moment(#[schemars(with = "String")] pub(crate) Timestamp);

/// How much to give at most.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "usize")]
pub(crate) struct Limit<const USUAL: usize, const MOST: usize = 1000>(pub(crate) usize);

impl<const USUAL: usize, const MOST: usize> Default for Limit<USUAL, MOST> {
    fn default() -> Self {
        Self(USUAL)
    }
}

impl<const USUAL: usize, const MOST: usize> TryFrom<usize> for Limit<USUAL, MOST> {
    type Error = String;

    fn try_from(limit: usize) -> Result<Self, String> {
        (1..=MOST).contains(&limit).then_some(Self(limit)).ok_or_else(|| format!("must be from 1 to {MOST}"))
    }
}

impl<const USUAL: usize, const MOST: usize> JsonSchema for Limit<USUAL, MOST> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Limit{USUAL}To{MOST}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": 1, "maximum": MOST})
    }
}

/// A part of a list.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// How many match the filters.
    pub(crate) total: usize,
    /// Whether more lie beyond these, in the direction of reading.
    pub(crate) more: bool,
}

impl<T> Page<T> {
    pub(crate) fn of(all: impl IntoIterator<Item = T>, offset: usize, limit: usize) -> Self {
        let all = Vec::from_iter(all);
        let total = all.len();
        let items = all.into_iter().skip(offset).take(limit).collect();
        Self { items, total, more: offset.saturating_add(limit) < total }
    }

    /// The first of `all` whose place is past `after`, or else the last that come `before`.
    pub(super) fn between(
        mut all: Vec<T>,
        place: impl Fn(&T) -> u64,
        (after, before): (Option<u64>, Option<u64>),
        limit: usize,
    ) -> Self {
        let total = all.len();
        all.retain(|it| after.is_none_or(|at| place(it) > at) && before.is_none_or(|at| place(it) < at));
        let (more, offset) =
            (all.len() > limit, if after.is_some() { 0 } else { all.len().saturating_sub(limit) });
        Self { total, more, ..Self::of(all, offset, limit) }
    }

    pub(crate) fn try_map<U, E>(self, map: impl FnMut(T) -> Result<U, E>) -> Result<Page<U>, E> {
        let items = self.items.into_iter().map(map).collect::<Result<_, _>>()?;
        Ok(Page { items, total: self.total, more: self.more })
    }
}

/// Whether `text` has what is searched for, in any case.
pub(crate) fn has_text(text: &str, search: Option<&str>) -> bool {
    search.is_none_or(|search| text.to_lowercase().contains(&search.to_lowercase()))
}

/// Equal steps of time.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Buckets {
    /// When the first bucket begins.
    start: Moment,
    /// How long each is.
    step_ms: u64,
    #[serde(skip)]
    pub(super) count: usize,
}

impl Buckets {
    /// A step is a power of two, so that the buckets of a live run seldom move.
    pub(super) fn new(start: Timestamp, end: Timestamp, most: u64) -> Self {
        let millis = u64::try_from(end.duration_since(start).as_millis()).unwrap_or(0) + 1;
        let step_ms = millis.div_ceil(most).next_power_of_two();
        Self { start: Moment(start), step_ms, count: millis.div_ceil(step_ms).try_into().unwrap_or(1) }
    }

    pub(super) fn index(&self, at: Timestamp) -> usize {
        let millis = u64::try_from(at.duration_since(self.start.0).as_millis()).unwrap_or(0);
        usize::try_from(millis / self.step_ms).unwrap_or(usize::MAX).min(self.count - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_follows_a_place_or_else_ends_before_one() {
        let page = |range| {
            let page = Page::between((1..=9).collect(), |it| *it, range, 3);
            (page.items, page.total, page.more)
        };
        assert_eq!(page((None, None)), (vec![7, 8, 9], 9, true));
        assert_eq!(page((None, Some(3))), (vec![1, 2], 9, false));
        assert_eq!(page((Some(2), None)), (vec![3, 4, 5], 9, true));
        assert_eq!(page((Some(6), None)), (vec![7, 8, 9], 9, false));
        assert_eq!(page((Some(6), Some(2))), (vec![], 9, false));
    }

    #[test]
    fn every_time_has_a_bucket_even_when_the_clock_went_back() {
        let at = |millis| Timestamp::from_millisecond(millis).expect("a time");
        for end in [0, 999, 1000, 1001, 86_400_000] {
            let buckets = Buckets::new(at(1000), at(end), 240);
            assert!((1..=240).contains(&buckets.count));
            assert_eq!((buckets.index(at(0)), buckets.index(at(90_000_000))), (0, buckets.count - 1));
        }
    }
}
