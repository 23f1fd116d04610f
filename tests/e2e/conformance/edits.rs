//! Private copies, patches and the scratchboard.

use serde_json::{Value, json};

use crate::git_server::GitServer;
use crate::support::{Lab, assert_has, eventually, repo_root};

pub(crate) fn edits_stay_private_pass_to_later_nodes_and_come_out_as_one_patch(lab: &Lab) {
    let server = GitServer::start(lab);
    lab.bash("cd origin; seq 20 >src/lines; seq 50 >old; echo x >gone");
    server.commit("one");
    let own_pod = if lab.tenant.is_some() {
        json!({"kind": "pod", "image": crate::cluster::BUSYBOX})
    } else {
        json!({})
    };
    let after = |id: &str, sources: &[&str], prompt: &str| json!({"id": id, "dependsOn": sources, "startFrom": sources, "prompt": prompt});
    let mut right = after(
        "right",
        &["first"],
        "sed -i s/^19$/right/ lines; rm draft; grep -h First $AGENTFLOW_SCRATCHBOARD",
    );
    right["target"] = own_pod;
    lab.start(json!({
        "workspace": {"git": {"url": server.public_url()}, "readOnly": lab.tenant.is_some()},
        "workingDir": "src", "useWorktree": true, "scratchboard": true,
        "nodes": [
            {"id": "first", "prompt": "git mv ../old new; printf '\\0\\1' >data; chmod +x version; echo a >draft
                git add -A; git commit -qm work; rm ../gone; echo 'SCRATCHBOARD: First $(touch pwned)'"},
            after("left", &["first"], "sed -i s/^2$/left/ lines"),
            right,
            {"id": "one", "fanout": {"count": 2}, "prompt": "echo {{ item.index }} >same"},
            after("clash", &["one"], "true"),
            {"id": "shared", "useWorktree": false, "dependsOn": ["left"],
             "prompt": "git status --short; git apply --summary <{{ nodes.left.artifacts.diff_patch }}
                printf %s {{ nodes.left.diff }} | cmp - {{ nodes.left.artifacts.diff_patch }}"},
        ],
    }));
    lab.try_verb("wait pipeline/test").expect(1);
    lab.change_host();
    let nodes = lab.nodes();
    assert_eq!(nodes["right"]["output"], "- First $(touch pwned)", "{nodes:#}");
    assert_eq!(nodes["shared"]["status"], "completed", "{nodes:#}");
    assert!(nodes["shared"]["output"].as_str().unwrap().starts_with(" create mode 100644 src/data"));
    assert_eq!(nodes["clash"]["reason"], "EditConflict");
    assert_eq!(nodes["clash"]["message"], "startFrom: edits conflict in src/same (`one_0`, `one_1`)");
    let board = lab.verb("output pipeline/test -o scratchboard");
    assert_eq!(board, "# Scratchboard\n\n## From first\n- First $(touch pwned)\n");

    let refused = lab.try_verb("output pipeline/test one -o patch").expect(1);
    assert_eq!(refused.stdout, "");
    refused.says(&["src/same (`one_0`, `one_1`)"]);
    lab.try_verb("output pipeline/test shared -o patch").expect(1).says(&["`useWorktree`"]);
    assert_eq!(lab.verb("output pipeline/test one_1 -o patch"), nodes["one_1"]["diff"]);

    lab.write("all.patch", lab.verb("output pipeline/test -o patch"));
    let applied = lab
        .bash("cd origin; git apply ../all.patch; git add -A; git status --short; grep -v '[0-9]' src/lines");
    assert_eq!(
        applied,
        "D  gone\nA  src/data\nM  src/lines\nR  old -> src/new\nM  src/version\nleft\nright\n"
    );
}

pub(crate) fn notes_outlast_a_worker_reach_running_nodes_and_are_named_only_to_agents(lab: &Lab) {
    let replies = json!({"conversations": [
        {"prompt": "/scratchboard.md\n", "turns": [{"say": "Done.\nSCRATCHBOARD: from a model"}]},
    ]});
    let waits = "echo $PPID; until grep -q late $AGENTFLOW_SCRATCHBOARD; do sleep 0.05; done; cat $AGENTFLOW_SCRATCHBOARD";
    lab.write("replies.json", replies.to_string());
    lab.start_here(json!({"scratchboard": true, "nodeDefaults": {"retries": 1, "retryBackoffSeconds": 0}, "nodes": [
        {"id": "agent", "agent": "builtin", "provider": {"name": "script", "file": "replies.json"}, "prompt": "Go."},
        {"id": "reader", "dependsOn": ["agent"], "prompt": waits},
        {"id": "writer", "dependsOn": ["agent"], "prompt": format!("{}; echo SCRATCHBOARD: late", crate::support::gate("go"))},
    ]}));
    lab.lose_worker_of("reader");
    eventually("a second attempt", || lab.nodes()["reader"]["attempts"] == 2);
    lab.write("go", "");
    let board = "# Scratchboard\n\n## From agent\n- from a model\n\n## From writer\n- late";
    assert_has(lab.completed_nodes()["reader"]["output"].as_str().unwrap(), &[board]);
}

pub(crate) fn only_fixes_that_end_their_proof_and_pass_the_tests_are_in_the_patch(lab: &Lab) {
    let [real, scripted] = ["pipeline", "scripted"].map(|name| {
        let file = format!("{name}.yaml");
        lab.write(&file, std::fs::read(repo_root().join("examples/fix-findings").join(&file)).unwrap());
        let objects = lab.ok(&format!("convert {file} -o json"));
        serde_json::Deserializer::from_str(&objects).into_iter().map(Result::unwrap).collect::<Vec<Value>>()
    });
    lab.verb("apply -f scripted.yaml");
    lab.verb("wait pipeline/shop-fixes");
    let report = lab.verb("output pipeline/shop-fixes report");
    let expected = [
        "shop.py:8: fixed by check_",
        "shop.py:12: fixed by check_",
        "shop.py:16: its proof still holds\n",
        "shop.py:20: the tests fail\n",
        "shop.py:24: its proof does not hold\n",
        "shop.py:28: the patch changes a file of the proof\n",
        "shop.py:32: the tests fail as they were\n",
    ];
    assert_has(&report, &expected);

    let shop = scripted[2]["data"]["shop.py"].as_str().unwrap();
    lab.write("shop/shop.py", shop);
    lab.write("fixes.patch", lab.verb("output pipeline/shop-fixes -o patch"));
    assert_eq!(lab.bash("cd shop; git apply ../fixes.patch; ls -A"), "shop.py\n");
    let fixed = shop.replace("* count", "* max(count, 0)").replace(", name)", ", os.path.basename(name))");
    assert_eq!(lab.read("shop/shop.py"), fixed);

    // The rehearsal stands for the real pipeline, which differs only in its fixer's model and in where nodes run.
    let [real, rehearsed] = [real[0].clone(), scripted[1].clone()].map(|mut it: Value| {
        let own = ["model", "envFrom", "target", "provider"];
        it["spec"]["nodes"][1].as_object_mut().unwrap().retain(|key, _| !own.contains(&key.as_str()));
        ["nodes", "agentDefaults", "useWorktree"].map(|key| it["spec"][key].take())
    });
    assert_eq!(real, rehearsed);
}
