//! What can be wrong with caps and prices.

use std::collections::HashSet;

use super::Report;
use crate::budget::parse_cap;
use crate::{Budget, Price};

pub(crate) fn budget(budget: Option<&Budget>, report: &mut Report) {
    time(budget.and_then(|budget| budget.wall_clock.as_deref()), report);
}

pub(crate) fn time(time: Option<&str>, report: &mut Report) {
    let is_valid = time.is_none_or(|time| parse_cap(time).is_some());
    report.key("wallClock").require(is_valid, super::messages::TIME_FORMS);
}

pub(crate) fn pricing(prices: Option<&[Price]>, report: &mut Report) {
    let mut models = HashSet::new();
    report.each("pricing", prices.unwrap_or_default(), |price, report| {
        report.key("model").not_blank(&price.model);
        report.key("model").unique(&price.model, &mut models);
        report.key("contextWindow").at_least_one(price.context_window);
        report.key("maxOutputTokens").at_least_one(price.max_output_tokens);
        let tiers = price.long_context.as_deref().unwrap_or_default();
        let rises = tiers.is_sorted_by(|lower, higher| lower.above_tokens < higher.above_tokens);
        report.key("longContext").require(rises, "must be in rising order of `aboveTokens`");
    });
}
