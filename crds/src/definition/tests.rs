use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

use super::{crds, to_yaml};

#[test]
fn the_chart_has_the_current_definitions() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../charts/agentflow/crds");
    for crd in crds() {
        let (path, current) = (dir.join(format!("{}.yaml", crd.spec.names.plural)), to_yaml(&crd).unwrap());
        if env::var_os("UPDATE_CRDS").is_some() {
            fs::write(&path, &current).unwrap();
        }
        let is_current = fs::read_to_string(&path).unwrap() == current;
        assert!(
            is_current,
            "the chart's CRDs are out of date; run `UPDATE_CRDS=1 cargo test -p agentflow-crds`"
        );
    }
}

/// `kubectl apply` keeps a copy in an annotation, which has a limit.
#[test]
fn each_is_small_enough_to_apply() {
    for crd in crds() {
        assert!(to_yaml(&crd).unwrap().len() < 200 << 10, "{}", crd.spec.names.kind);
    }
}

fn visit(path: &str, schema: &Value, check: &mut impl FnMut(&str, &Value)) {
    check(path, schema);
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        visit(&format!("{path}.{name}"), field, check);
    }
    for inner in [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|it| it.is_object()) {
        visit(&format!("{path}.*"), inner, check);
    }
}

#[test]
fn every_field_is_structural_and_described_and_only_status_has_a_default() {
    for crd in crds() {
        let root = &json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        visit("", root, &mut |path, schema| {
            let has = |key: &&str| schema.get(key).is_some();
            let types = ["type", "x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields"];
            assert_eq!(types.into_iter().filter(has).count(), 1, "{path}");
            assert!(!["$ref", "allOf", "anyOf", "oneOf"].iter().any(has), "{path}");
            assert!(has(&"description") || path.ends_with('*') || path.contains("Defaults."), "{path}");
            assert_eq!(has(&"default"), path == ".status", "{path}");
        });
    }
}
