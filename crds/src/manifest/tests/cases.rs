//! The files in `tests/cases`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{findings, resource};
use crate::manifest::to_yaml;

pub(crate) fn cases(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases").join(folder)
}

#[test]
fn run_cases_are_good_and_survive_conversion() {
    let paths = fs::read_dir(cases("run")).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| !path.to_string_lossy().ends_with(".expected.json")).collect();
    assert!(paths.len() >= 19);
    for path in paths {
        let text = fs::read_to_string(&path).unwrap();
        assert_eq!(findings(&text), [""; 0], "{}", path.display());
        let imported = resource(&text);
        assert_eq!(resource(&to_yaml(&imported).unwrap()), imported, "{}", path.display());
    }
}

#[test]
fn refuse_cases_are_refused_for_their_own_reasons() {
    let read = |name: &str| fs::read(cases("refuse").join(format!("{name}.json"))).unwrap();
    let fields: BTreeMap<String, String> = serde_json::from_slice(&read("fields")).unwrap();
    assert!(fields.len() >= 14);
    for (case, field) in fields {
        let found = findings(read(&case));
        assert!(matches!(&found[..], [only] if only.contains(&field)), "{case}: {found:#?}");
    }
}
