//! The image of an `ecs` target that has a `dockerfile`.

use serde_json::json;

use super::{assert_failed, docker, lab, output};
use crate::aws::{Cloud, node};

#[test]
#[ignore = "needs hack/docker-host"]
fn a_dockerfile_is_built_and_pushed_for_its_task_and_removed_with_it() {
    let lab = lab();
    let mut cloud = Cloud::start(&lab);
    lab.write("app/Dockerfile", "FROM empty\nCOPY note /\n");
    lab.write("app/note", "From the Dockerfile's own directory.");
    lab.write("broken/Dockerfile", "FROM empty\nCOPY note /\n");
    let built = |id| node(id, "ecs", "echo $FROM_IMAGE", &json!({"dockerfile": format!("{id}/Dockerfile")}));
    let nodes = cloud.run(&lab, &json!(["app", "broken"].map(built)));

    let image = output(&nodes, "app");
    let (_, path) = image.split_once('/').unwrap();
    assert_eq!(cloud.ask(&json!(["pushed"])), json!([format!("/v2/{}", path.replace(':', "/manifests/"))]));
    assert_failed(&nodes["broken"], "LaunchFailed", "cannot build");
    assert_eq!((cloud.left(), docker(&format!("images --quiet {image}"))), (String::new(), String::new()));
}
