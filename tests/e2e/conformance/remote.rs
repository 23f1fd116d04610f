//! A host that is reached with a Secret.

use serde_json::json;

use crate::flows::{calls, say};
use crate::model_server::{ModelServer, TOKENS_PER_CALL};
use crate::sshd::{Sshd, USER};
use crate::support::{Lab, assert_has, eventually};

const KEY: &str = "dummy-key-of-the-provider";

pub(crate) fn a_secret_reaches_a_host_that_gets_files_skills_and_a_metered_model(lab: &Lab) {
    let sshd = Sshd::start(lab);
    let server = ModelServer::start_for(lab, |request| match request.turn() {
        0 => calls([
            ("read_file", json!({"path": "note"})),
            (
                "bash",
                json!({"command": "env; ps -ww -eo args | grep -F -e ~ -e 'exec sh'; echo >>~/.bashrc; touch made"}),
            ),
        ]),
        _ => say(&json!(request.results()).to_string()),
    });
    let target = json!({"kind": "ssh", "host": sshd.address, "port": sshd.port, "username": USER,
        "secretRef": {"name": "ssh"}, "remoteWorkdir": "a b/$(touch x)'"});
    lab.store_secret("model", &json!({"MODEL_KEY": KEY}));
    lab.write("ssh.json", sshd.secret().to_string());
    lab.verb("apply -f ssh.json");
    lab.start(json!({"workspace": {}, "nodes": [
        {"id": "here", "prompt": "echo 'a note' >note; mkdir .venv; echo 'Be brief.' >.venv/skill.md; echo words"},
        {"id": "send", "agent": "sync", "prompt": "full", "dependsOn": ["here"], "target": target,
         "successCriteria": [{"kind": "file_contains", "path": "note", "value": "a note"}]},
        {"id": "read", "dependsOn": ["send"], "target": target,
         "prompt": "cat {{ nodes.here.artifacts.output_txt }}; echo; ls -A; echo \"${PWD#~}\""},
        {"id": "agent", "agent": "builtin", "model": "m", "tools": "read_write", "dependsOn": ["read"],
         "provider": {"baseUrl": server.origin, "apiKeyEnv": "MODEL_KEY"}, "envFrom": [{"secretRef": {"name": "model"}}],
         "skills": [".venv/skill"], "prompt": "Begin the task.", "target": target,
         "successCriteria": [{"kind": "file_exists", "path": "made"}]},
    ]}));
    let nodes = lab.completed_nodes();
    assert_eq!(nodes["send"]["output"], "SYNC_OK mode=full");
    assert_eq!(nodes["read"]["output"], "words\nnote\n/a b/$(touch x)'");
    let said = nodes["agent"]["output"].as_str().unwrap();
    assert_has(said, &["a note", "remote worker", "Permission denied"]);
    assert!([KEY, "PRIVATE KEY", "Begin the task"].iter().all(|secret| !said.contains(secret)), "{said}");
    assert_eq!(nodes["agent"]["spend"]["tokens"], 2 * TOKENS_PER_CALL);
    assert!(
        server
            .take_requests()
            .iter()
            .all(|it| it.mentions("Be brief.") && format!("{:?}", it.headers).contains(KEY))
    );
    assert_eq!(sshd.connection_count(), 1);
    let workers = sshd.home().join(".cache/agentflow/workers");
    eventually("the scratch files to go", || workers.read_dir().unwrap().count() == 0);
}
