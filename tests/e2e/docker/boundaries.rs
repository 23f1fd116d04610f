//! What a container can reach, plant and take of the machine.

use serde_json::json;

use super::{assert_failed, bash, hollow, lab, node, output, run};
use crate::support::{Done, assert_has, plain, serve};

#[test]
#[ignore = "needs hack/docker-host"]
fn the_gateway_policy_reaches_the_listed_hosts_and_no_other() {
    let lab = lab();
    let site = || serve("127.0.0.1", axum::Router::new().fallback(async || "served"));
    let (listed, other) = (site(), site());
    let entry = |url: &str| url.trim_start_matches("http://").to_owned();
    let script = format!(
        "[[ $no_proxy != *127* ]] && wget -qO- {listed}; wget -qO- {other} || echo ' refused'; \
         wget -qO- -Y off {listed} || echo cut off"
    );
    let policy = json!({"network_policy": {"mode": "gateway", "hosts": [entry(&listed)]}});
    lab.apply(&json!([node("proxied", &script, &policy)]));
    lab.ok("local wait pipeline/test");
    assert_eq!(lab.ok("local output pipeline/test").trim(), "served refused\ncut off");
    let logs = lab.exec("local logs pipeline/test").expect(0);
    assert_has(
        &(logs.stdout + &logs.stderr),
        &[&format!("add `{}` to `networkPolicy.hosts`", entry(&other))],
    );
}

#[test]
#[ignore = "needs hack/docker-host"]
fn git_runs_nothing_that_a_container_has_planted() {
    let lab = lab();
    bash(&lab, "git init -q; git init -q sub; git -C sub -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m a
                git add sub 2>/dev/null; git update-index --add --cacheinfo 160000,$(git -C sub rev-parse HEAD),later");
    let script = r#"plant() { printf '[core]\nfsmonitor = "touch %s"\n' "$RAN" >>"$1/config"; }
        cp -r sub/.git copy; plant copy; plant .git; plant sub/.git
        echo ../copy >.git/commondir; mkdir -p .git/hooks later; echo "touch $RAN" >.git/hooks/post-index-change
        chmod +x .git/hooks/*; cp -r copy later/.git; mv sub old && mkdir sub && cp -r copy sub/.git
        mv .git gone && cp -r copy .git; echo kept >file"#;
    let mut planter = node("planter", script, &json!({}));
    planter["env"] = json!({"RAN": lab.work().join("ran")});
    output(&run(&lab, &[planter]), "planter");
    assert_eq!(bash(&lab, "git status >/dev/null; cat file; test ! -e ran"), "kept\n");
    // What was moved aside would have run.
    bash(&lab, "mv later/.git.untrusted-* later/.git; git status >/dev/null; test -e ran");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_container_is_told_why_it_cannot_commit_and_the_ways_that_are_left_work() {
    let lab = lab();
    bash(
        &lab,
        "git init -q -b main; git config user.name a; git config user.email a@a.test; git commit -q --allow-empty -m first",
    );
    let cloning = "git clone -q . ~/own; cd ~/own; git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m cloned
        git bundle create -q /workspace/work.bundle main";
    let mut trusted = hollow();
    trusted["mounts"].as_array_mut().unwrap().push(json!({"source": ".git", "target": "/git"}));
    let mut trusted = node("trusted", "git commit -q --allow-empty -m trusted", &trusted);
    trusted["env"] = json!({"GIT_DIR": "/git", "GIT_WORK_TREE": "/workspace"});
    trusted["depends_on"] = json!(["puller"]);
    lab.apply(&json!([
        node("refused", "! git commit --allow-empty -m no", &hollow()),
        node("cloner", cloning, &hollow()),
        {"id": "puller", "prompt": "git pull -q work.bundle main", "depends_on": ["cloner", "refused"]},
        trusted,
    ]));
    lab.ok("local wait pipeline/test");
    assert_has(&lab.ok("local logs pipeline/test refused"), &["`.git` is read-only in a guest"]);
    assert_eq!(bash(&lab, "git log --format=%s"), "trusted\ncloned\nfirst\n");
}

#[test]
#[ignore = "needs hack/docker-host"]
fn a_container_leaves_no_device_and_writes_in_no_mount_below_a_read_only_one() {
    let lab = lab();
    bash(
        &lab,
        "mkdir -p '../home/data/a disk'; mount -t tmpfs own ../home/data/a*; echo seen >'../home/data/a disk/f'",
    );
    let mounts = json!({"mounts": [{"source": "~/data", "target": "/m", "read_only": true}]});
    let nodes =
        run(&lab, &[node("digger", "cat /m/*/f; touch /m/*/f 2>&1; mknod null c 1 3 2>&1; true", &mounts)]);
    bash(&lab, "umount --lazy ../home/data/a*");
    let expected = "seen\ntouch: /m/a disk/f: Read-only file system\nmknod: null: Operation not permitted";
    assert_eq!(output(&nodes, "digger"), expected);
}

#[test]
#[ignore = "needs hack/docker-host"]
fn later_nodes_follow_no_link_of_a_container_out_of_the_workspace() {
    let lab = lab();
    let outside = lab.user_home().join("outside");
    std::fs::create_dir(&outside).unwrap();
    let mut nodes = vec![
        node("linker", &format!("ln -s {} out", outside.display()), &json!({})),
        node("mounter", "touch /m/x", &json!({"mounts": [{"source": "out", "target": "/m"}]})),
        json!({"id": "local", "prompt": "touch x", "target": {"cwd": "out/new"}}),
    ];
    nodes[1..].iter_mut().for_each(|node| node["depends_on"] = json!(["linker"]));
    let nodes = run(&lab, &nodes);
    for id in ["mounter", "local"] {
        assert_failed(&nodes[id], "LaunchFailed", "leads out of a directory that guests can write");
    }
    assert_eq!(outside.read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs hack/docker-host"]
fn containers_queue_for_memory_and_one_that_can_never_fit_is_refused() {
    let lab = lab();
    let limited = |id, size| {
        node(id, "mkdir held && sleep 0.3 && rmdir held", &json!({"extra_args": ["--memory", size]}))
    };
    let nodes = [limited("first", "200m"), limited("second", "200m"), limited("huge", "301m")];
    lab.write("queue.json", plain(&json!(nodes)).to_string());
    let mut command = lab.command(&["run", "queue.json", "-o", "json"]);
    let nodes =
        Done::from(command.env("AGENTFLOW_GUEST_MEMORY_MIB", "300").output().unwrap()).json()["nodes"].take();
    assert_eq!(["first", "second"].map(|id| output(&nodes, id)), ["", ""]);
    assert_eq!(lab.bash("grep -rl 'waiting for memory' $AGENTFLOW_HOME").lines().count(), 1);
    assert_failed(&nodes["huge"], "LaunchFailed", "can never fit: it asks for 301 MiB");
}
