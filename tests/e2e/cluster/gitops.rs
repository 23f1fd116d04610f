//! What a sync tool sees. Helm waits by kstatus, as Flux does.

use serde_json::{Value, json};

use super::applying::one_node;
use crate::conformance::{pipeline, true_conditions};
use crate::gitops::health;
use crate::support::{Done, Lab, assert_has, eventually, gate, repo_root};

const PROMPT: &str =
    "{% for n in [1, 2] %}\n\techo {{ n }} {{ '{{ .Values }} <no value> é' }}  \n{% endfor %}\n\n";

fn with(mut spec: Value, field: &str, value: Value) -> Value {
    spec[field] = value;
    spec
}

/// A workflow, and a Pipeline and an Agentiflow whose triggers do not fire.
fn at_rest() -> [Value; 4] {
    let trigger = json!({"schedule": "@every 876000h"});
    let triggered = with(one_node("true"), "trigger", trigger.clone());
    let spec = json!({"scope": {"authorized": true}, "budget": {"rounds": 1}, "trigger": trigger,
                      "agentDefaults": {"provider": {"name": "script", "file": "replies.yaml"}}});
    [
        pipeline("workflow", with(one_node("true"), "template", true.into())),
        pipeline("nightly", triggered.clone()),
        pipeline("held", with(triggered, "suspend", true.into())),
        json!({"apiVersion": "agentflow.dev/v1alpha1", "kind": "Agentiflow", "metadata": {"name": "fleet"}, "spec": spec}),
    ]
}

/// A team's own chart, which takes its manifests from files as the manual says.
fn helm(lab: &Lab, objects: &[Value], line: &str) -> std::process::Command {
    lab.write("chart/Chart.yaml", "{apiVersion: v2, name: reviews, version: 1.0.0}");
    let template = "{{- range $path, $_ := .Files.Glob \"manifests/*\" }}\n---\n{{ $.Files.Get $path | fromYaml | toPrettyJson }}\n{{- end }}";
    lab.write("chart/templates/manifests.yaml", template);
    for object in objects {
        lab.write(
            &format!("chart/manifests/{}.yaml", object["metadata"]["name"].as_str().unwrap()),
            object.to_string(),
        );
    }
    lab.bounded("helm", &format!("upgrade --install reviews chart {line}"))
}

#[test]
#[ignore = "needs hack/cluster"]
fn helm_waits_for_a_run_and_not_for_what_is_at_rest_and_leaves_prompts_alone() {
    let lab = Lab::in_cluster();
    let nodes = json!([{"id": "a", "prompt": PROMPT}, {"id": "hold", "prompt": gate("go")}]);
    let objects = [&at_rest()[..], &[pipeline("test", lab.here(json!({"nodes": nodes})))]].concat();
    let mut waiting =
        helm(&lab, &objects, "--wait --timeout 3m").stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually("the release", || lab.try_verb("get pipeline/test").code == Some(0));
    lab.unit_in("Running", "hold");
    assert!(waiting.try_wait().unwrap().is_none());
    lab.write("go", "");
    assert!(waiting.wait().unwrap().success());
    let stored = lab.get("pipeline/test");
    assert_eq!(
        (&stored["status"]["phase"], &stored["spec"]["nodes"][0]["prompt"]),
        (&json!("Completed"), &json!(PROMPT))
    );
    for (name, expected) in [
        ("pipeline/workflow", "Healthy"),
        ("pipeline/nightly", "Healthy"),
        ("pipeline/held", "Suspended"),
        ("agentiflow/fleet", "Healthy"),
    ] {
        let object = lab.get(name);
        assert!(
            object["status"]["run"].is_null() && true_conditions(&object["status"]).contains(&"Ready"),
            "{object}"
        );
        assert_has(&health(&lab, &object).unwrap(), &[expected]);
    }
    assert_has(&health(&lab, &lab.unit_in("Completed", "a")).unwrap(), &["Healthy"]);

    // The Ready of the spec before must not pass for that of the edit.
    let broken = [pipeline("test", one_node("exit 3"))];
    Done::from(helm(&lab, &broken, "--wait --timeout 3m").output().unwrap())
        .expect(1)
        .says(&["Pipeline", "Failed"]);
    lab.kubectl("delete agentiflow fleet");
}

#[test]
#[ignore = "needs hack/cluster"]
fn a_hundred_server_side_applies_write_nothing_and_leave_no_difference() {
    let lab = Lab::in_cluster();
    let finished = pipeline("test", lab.here(one_node("echo ran >> runs")));
    let all = [&at_rest()[..], std::slice::from_ref(&finished)].concat();
    lab.write("all.yaml", all.iter().map(|it| format!("---\n{it}\n")).collect::<Vec<_>>().concat());
    let apply = "apply --server-side --field-manager sync -f";
    lab.kubectl(&format!("{apply} all.yaml"));
    lab.verb("wait pipeline/test");
    // What people do between two syncs is no drift either.
    lab.verb("rerun pipeline/test --wait");
    lab.kubectl("wait --for condition=Ready -f all.yaml --timeout 2m");
    let settled = lab.kubectl_list("-f all.yaml");

    lab.write("hundred.yaml", format!("---\n{finished}\n").repeat(100));
    assert_eq!(lab.kubectl(&format!("{apply} hundred.yaml")).lines().count(), 100);
    lab.kubectl(&format!("{apply} all.yaml"));
    assert_eq!(lab.kubectl("diff --server-side --field-manager sync -f all.yaml"), "");
    assert_eq!(lab.kubectl("diff -f all.yaml"), "");
    assert_eq!((lab.kubectl_list("-f all.yaml"), lab.read("runs")), (settled, "ran\nran\n".into()));
    lab.kubectl("delete agentiflow fleet");
}

#[test]
#[ignore = "needs hack/cluster"]
fn the_component_for_argo_cd_adds_a_check_for_each_kind() {
    let lab = Lab::in_cluster();
    for name in ["kustomization.yaml", "health.lua"] {
        lab.write(
            &format!("argocd/{name}"),
            std::fs::read(repo_root().join("examples/argocd").join(name)).unwrap(),
        );
    }
    lab.write("cm.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}");
    lab.write("kustomization.yaml", "{resources: [cm.yaml], components: [argocd]}");
    lab.kubectl("apply -k .");
    let data = lab.try_kubectl("get configmap argocd-cm -o json").expect(0).json()["data"].take();
    assert_eq!(data["url"], "kept");
    for kind in ["Pipeline", "Agentiflow", "Unit"] {
        assert_eq!(
            data[format!("resource.customizations.health.agentflow.dev_{kind}")],
            lab.read("argocd/health.lua")
        );
    }
}

#[test]
#[ignore = "needs hack/cluster"]
fn the_operator_posts_only_where_the_chart_allows() {
    let lab = Lab::in_cluster();
    lab.store_secret("notify", &json!({"secret": "words"}));
    let (elsewhere, calls) =
        (std::net::TcpListener::bind((lab.address(), 0)).unwrap(), "posting.allowedOrigins");
    let notify = json!({"url": format!("http://{}/", elsewhere.local_addr().unwrap()), "secretRef": {"name": "notify"}});
    lab.start(with(one_node("true"), "notify", notify.clone()));
    assert_eq!(lab.status_saying(calls)["reason"], "InvalidSpec");

    // An edit during a run passes no admission.
    let receiver = crate::conformance::posting::Receiver::start(&lab, 200);
    lab.start_here(with(one_node(&gate("go")), "notify", receiver.notify()));
    lab.unit_in("Running", "a");
    lab.start_here(with(one_node(&gate("go")), "notify", notify));
    let generation = lab.get("pipeline/test")["metadata"]["generation"].take();
    lab.status_when("the edit", |status| status["observedGeneration"] == generation);
    lab.write("go", "");
    assert_has(lab.delivery_in("Failed")["message"].as_str().unwrap(), &[calls]);
    eventually("an Event", || lab.kubectl("events").contains("PostFailed"));
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}
