//! The parts of AWS that have their own domain and accounts.

/// How each one's regions start, and its domain.
const DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov"),
];
const CANONICAL: [(&str, &str); 2] = [("cn-", "837727238323"), ("us-gov-", "513442679011")];

fn of(region: &str, table: &[(&str, &'static str)]) -> Option<&'static str> {
    table.iter().find(|(start, _)| region.starts_with(start)).map(|(_, it)| *it)
}

pub(crate) fn domain(region: &str) -> &'static str {
    of(region, &DOMAINS).unwrap_or("amazonaws.com")
}

/// The account that publishes Ubuntu's images.
pub(crate) fn canonical(region: &str) -> &'static str {
    of(region, &CANONICAL).unwrap_or("099720109477")
}
