use serde_json::json;

use crate::manifest::tests::{assert_findings, findings, pipeline, plain_file, resource};
use crate::{PipelineSpec, Task};

/// Checks that each node has just the one problem beside it, or none if that is empty.
#[track_caller]
fn assert_nodes(before: &str, after: &str, cases: &[(&str, &str)]) {
    for (fields, expected) in cases {
        let found =
            findings(plain_file("node_defaults: {agent: codex}", &format!("{before}{fields}{after}")));
        assert_findings(&found, &[*expected][..usize::from(!expected.is_empty())]);
    }
}

fn resolved(spec: &str) -> Task {
    let resource = resource(&pipeline(spec));
    let spec = resource.work().unwrap();
    Task::resolve(&spec, 0, &spec.nodes[0].settings).unwrap()
}

#[test]
fn only_defaults_for_every_agent_may_give_builtin_a_program() {
    resolved("nodeDefaults: {executable: x, extraArgs: [z]}, nodes: [{id: a, prompt: p, agent: builtin}]");
    let cases = [("executable: x", "starts no program"), ("extra_args: [z]", "starts no program")];
    assert_nodes("agent: builtin, ", "", &cases);
}

#[test]
fn merges_the_layers() {
    let task = resolved(
        "nodeDefaults: {agent: shell, model: m, retries: 1, env: {A: a, B: a}, extraArgs: [a], target: {cwd: a}, \
           envFrom: [{secretRef: {name: a}}], onFailureRestart: [a]}, \
         agentDefaults: {shell: {retries: 2, env: {B: b, C: b}, extraArgs: [b]}, codex: {retries: 9}}, \
         localTargetDefaults: {cwd: z, shell: bash}, \
         nodes: [{id: a, prompt: p, model: '', env: {C: c}, extraArgs: [c], onFailureRestart: [], \
           envFrom: [{configMapRef: {name: c}}], timeoutSeconds: '7', capture: ' trace'}]",
    );
    let expected = json!({
        "model": null, "retries": 2, "timeoutSeconds": 7, "capture": "trace", "retryBackoffMaxSeconds": 300.0,
        "env": {"A": "a", "B": "b", "C": "c"}, "extraArgs": ["a", "b", "c"], "onFailureRestart": [],
        "envFrom": [{"secretRef": {"name": "a"}}, {"configMapRef": {"name": "c"}}],
        "target": {"kind": "local", "cwd": "a", "shell": "bash"},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&json!(task)[key], value, "{key}");
    }
}

#[test]
fn a_target_of_another_kind_replaces_and_one_of_the_same_merges() {
    let defaults = "nodeDefaults: {agent: shell, target: {kind: docker, privileged: true}}";
    let local = resolved(&format!("{defaults}, nodes: [{{id: a, prompt: p, target: {{kind: local}}}}]"));
    assert_eq!(json!(local.target), json!({"kind": "local"}));
    let merged = pipeline(&format!("{defaults}, nodes: [{{id: a, prompt: p, target: {{dind: true}}}}]"));
    assert_findings(&findings(merged), &[]);
}

#[test]
fn blames_the_layer_that_supplied_the_field() {
    let top = "node_defaults: {extra_args: [a], success_criteria: [{kind: output_contains, value: v}]}\n\
               agent_defaults: {shell: {extra_args: [b, \"\\0\"], tools: x}}\n\
               local_target_defaults: {cwd: \"\\0\"}";
    let fields = "agent: shell, extra_args: [\"\\0\"], success_criteria: [{kind: output_contains}]";
    let expected = [
        "f:3: agent_defaults.shell.tools:",
        "f:3: agent_defaults.shell.extra_args[1]:",
        "f:4: local_target_defaults.cwd:",
        "f:5: nodes[0].extra_args[0]:",
        "f:5: nodes[0].success_criteria[0].value: is required",
    ];
    assert_findings(&findings(plain_file(top, fields)), &expected);
}

#[test]
fn guards_a_spec_that_was_not_read_from_a_file() {
    let fanout = json!({"count": 0, "values": [], "batches": {"from": "g", "size": 0}});
    let node =
        json!({"id": "a", "prompt": "", "fanout": fanout, "timeoutSeconds": 0, "retryBackoffSeconds": -1});
    let mut spec: PipelineSpec =
        serde_json::from_value(json!({"concurrency": 0, "maxIterations": 0, "nodes": [node]})).unwrap();
    let node = &mut std::sync::Arc::make_mut(&mut spec.nodes)[0];
    std::sync::Arc::make_mut(&mut node.settings).retry_backoff_max_seconds = Some(f64::INFINITY);
    let problems = [
        spec.check(),
        Task::resolve(&spec, 0, &spec.nodes[0].settings).unwrap_err(),
        PipelineSpec::default().check(),
    ];
    let expected = [
        "concurrency:",
        "maxIterations:",
        "fanout: needs exactly one",
        "count:",
        "values:",
        "size:",
        "agent: is required",
        "timeoutSeconds:",
        "retryBackoffSeconds:",
        "retryBackoffMaxSeconds:",
        "nodes: must not be empty",
    ];
    assert_findings(&problems.concat().iter().map(ToString::to_string).collect::<Vec<_>>(), &expected);
}

#[test]
fn ids_are_safe_file_names() {
    let with_id = |id: &str| {
        findings(json!({"name": "p", "nodes": [{"id": id, "agent": "shell", "prompt": ""}]}).to_string())
    };
    for id in ["", " ", ".", "..", "../x", "a\nb", "{{ item.x }}", &"é".repeat(65)] {
        assert_findings(&with_id(id), &["nodes[0].id: "]);
    }
    assert_findings(&with_id("审查 a-b.c"), &[]);
}

#[test]
fn defaults_keep_to_their_fields() {
    let top = "agent_defaults: {shell: {agent: codex}}\nlocal_target_defaults: {kind: docker, image: i}";
    let expected =
        ["agent_defaults.shell.agent: cannot be set", "kind: must be `local`", "image: is not allowed"];
    assert_findings(&findings(plain_file(top, "agent: shell")), &expected);
}

#[test]
fn a_pod_target_has_the_shell_fields_but_not_the_local_defaults() {
    let task = resolved(
        "localTargetDefaults: {cwd: z}, nodeDefaults: {agent: shell, target: {kind: pod, image: i, shell: sh}}, \
         nodes: [{id: a, prompt: p, target: {resources: {limits: {cpu: 0.5, memory: 1Gi}, requests: {cpu: 0}}}}]",
    );
    assert_eq!((task.target.cwd.as_deref(), task.target.shell.as_deref()), (None, Some("sh")));
    let resources = json!({"limits": {"cpu": "0.5", "memory": "1Gi"}, "requests": {"cpu": "0"}});
    assert_eq!(json!(task.target.pod_settings()), json!({"image": "i", "resources": resources}));
}

#[test]
fn fanouts() {
    assert_nodes(
        "fanout: {",
        "}",
        &[
            (
                "",
                "fanout: needs exactly one of `count`, `values`, `matrix`, `group_by`, `batches`, `changed`, `items`, `glob` or `findings`",
            ),
            ("count: 1, include: [{a: 1}]", "include: needs `matrix`"),
            ("matrix: {a: [1]}, exclude: [~]", "exclude[0]: must be a map"),
            ("matrix: {}", "matrix: must not be empty"),
            ("matrix: {a-b: [1]}", "matrix.a-b: `a-b` must be letters"),
            ("count: 1, as: nodes", "as: `nodes` is reserved"),
            ("count: 1, as: 1x", "as: `1x` must be letters"),
            ("count: 1, as: item, derive: {a: 1}", ""),
            ("count: 1, derive: {node_id: 1}", "derive.node_id: `node_id` is reserved"),
            ("group_by: {from: g, fields: [size]}", "fields[0]: `size` is reserved"),
            ("group_by: {from: g, fields: [a, a]}", "fields[1]: `a` is used more than once"),
        ],
    );
    let axes = "nodes: [{id: a, prompt: p, agent: shell, fanout: {matrix: [&x {name: x, values: [1]}, *x]}}]";
    assert_findings(&findings(pipeline(axes)), &["matrix[1].name: `x` is used more than once"]);
}

#[test]
fn settings() {
    assert_nodes(
        "",
        "",
        &[
            ("retries: many", "retries: must be a whole number"),
            ("tools: '{{ item.tools }}'", "tools: `{{ item.tools }}` is not filled in"),
            ("env: {'': x}", "a variable's name"),
            ("env: {A: \"\\0\"}", "env.A: must not hold a NUL"),
            ("model: \"\\0\"", "model: must not hold a NUL"),
            ("env_from: [{}]", "env_from[0]: needs exactly one of `secret_ref` or `config_map_ref`"),
            ("env_from: [{secret_ref: {name: ../a}}]", "secret_ref.name: must be"),
            ("provider: OpenAI", ""),
            ("provider: moonshot", "does not serve the Responses API"),
            ("provider: anthropic", "codex cannot use provider `anthropic`"),
            ("agent: claude, provider: antropic", "did you mean `anthropic`?"),
            ("agent: claude, provider: {name: own, env: {ANTHROPIC_BASE_URL: u}}", ""),
            (
                "provider: {name: own, base_url: u, headers: {a: \"\\n\"}}",
                "headers.a: must not hold a line break",
            ),
            ("agent: shell, provider: kimi", ""),
            ("mcps: [{name: m, transport: streamable_http, url: u, args: [a]}]", "args: is not allowed"),
            (
                "success_criteria: [{kind: file_contains, value: v}]",
                "path: is required when `kind` is `file_contains`",
            ),
            (
                "success_criteria: [{kind: output_contains, value: v, multiline: true}]",
                "multiline: is not allowed",
            ),
            ("success_criteria: [{kind: output_regex, value: (}]", "value: is not a valid pattern"),
            ("target: {image: i}", "target.image: is not allowed when `kind` is `local`"),
            ("target: {kind: ssh}", "target.host: is required"),
            ("target: {kind: ssh, host: -oX}", "target.host: must not start with `-`"),
            ("target: {kind: ssh, host: 'a$(b)'}", "target.host: must not start with `-`, and may hold only"),
            ("target: {kind: ssh, host: h, username: 'a;b'}", "target.username: must not start"),
            ("target: {kind: ssh, host: h, identity_file: k, secret_ref: {name: s}}", "cannot go with"),
            ("target: {kind: ssh, host: h, port: 70000}", "target.port: must be at most 65535"),
            ("target: {kind: ec2, spot: true, cwd: d}", "target.cwd: is not allowed when `kind` is `ec2`"),
            ("target: {kind: ec2, region: 'evil.example/'}", "target.region: must be like us-east-1"),
            ("target: {kind: ec2, ami: ubuntu}", "target.ami: must be an id such as `ami-"),
            ("target: {kind: ec2, install_agents: [codx]}", "install_agents[0]: must be `codex`, `claude`"),
            ("target: {kind: ec2, shared: ' '}", "target.shared: must not be empty"),
            ("target: {kind: ecs, security_groups: [web]}", "security_groups[0]: must be an id such as `sg-"),
            ("target: {kind: ecs, image: a, dockerfile: b}", "target.dockerfile: cannot go with `image`"),
            ("target: {kind: ecs, cpu: '512', shared: \"a\\0\"}", "shared: must not hold a NUL"),
            ("target: {kind: container, image: i, extra_args: [--pid=host]}", "`--pid` is not one of"),
            ("target: {kind: container, image: i, engine: bin/docker}", "engine: must be a name on `PATH`"),
            ("agent: shell, target: {kind: cloud_hypervisor, kernel: k}", "target.rootfs: is required"),
        ],
    );
}

#[test]
fn docker_targets() {
    assert_nodes(
        "target: {kind: docker, ",
        "}",
        &[
            ("mounts: [{source: s, target: /inputs}, {source: s, target: /workspace2}]", ""),
            ("mounts: [{source: s, target: /x/../workspace/c}]", "`/workspace/c` overlaps `/workspace`"),
            (
                "mounts: [{source: s, target: /a/b}, {source: s, target: /a/}]",
                "mounts[1].target: `/a` overlaps `/a/b`",
            ),
            ("mounts: [{source: s, target: /}]", "must not be `/`"),
            ("network_policy: {dns: [foo]}", "dns[0]: must be an IP address"),
            ("mounts: [{source: s, target: /var/run}]", "overlaps `/var/run/docker.sock`"),
            ("mounts: [{source: s, target: a}]", "must be an absolute path"),
            ("mounts: [{source: 's,rw', target: /a}]", "source: must not hold a comma"),
            ("workdir_mount: /agentflow-runtime/w", "workdir_mount: `/agentflow-runtime/w` overlaps"),
            ("extra_args: [--cpus, '2', --memory=1g, --init, --read-only=false]", ""),
            ("extra_args: [-v, '/:/host']", "extra_args[0]: `-v` is not one of"),
            ("extra_args: [--init, image]", "extra_args[1]: `image` is not one of"),
            ("extra_args: [--cpus]", "needs a value"),
            ("dind: true, privileged: true, user: null", ""),
            (
                "dind: true, privileged: true, mount_docker_socket: true",
                "cannot go with `mount_docker_daemon`",
            ),
            ("dind: true, privileged: true, extra_args: [--read-only]", "cannot go with `--read-only`"),
            ("dind: true, privileged: true, entrypoint: e", "cannot go with `entrypoint`"),
            ("dind: true, privileged: true, user: me", "needs `user`"),
            ("mount_docker_daemon: true, docker_daemon_socket: s", "must be an absolute path"),
            ("network_policy: {mode: custom, name: net, aliases: [a], add_hosts: {h: host-gateway}}", ""),
            ("network_policy: {mode: custom}", "name: is required"),
            ("network_policy: 'container:x'", "network_policy: must name a network of your own"),
            ("network_policy: {aliases: [a]}", "aliases: needs `mode: custom`"),
            ("network_policy: {add_hosts: {h: x}}", "add_hosts.h: must be an IP address"),
            ("network_policy: {dhcp: true}", "dhcp: is not allowed when `kind` is `docker`"),
        ],
    );
}

#[test]
fn vm_targets() {
    let vm = "agent: shell, target: {kind: cloud_hypervisor, kernel: k, rootfs: r, ";
    assert_nodes(
        vm,
        "}",
        &[
            ("network_policy: tap, user: '1:2', nss_wrapper_path: ~, seccomp: log, kernel_args: [quiet]", ""),
            ("mounts: [{source: s, target: /proc/x}]", "overlaps `/proc`"),
            ("binary: ./b", "binary: must be a name on `PATH`"),
            ("init_path: init", "init_path: must be an absolute path"),
            ("nss_wrapper_path: /lib/x.so:y.so", "nss_wrapper_path: must be an absolute path"),
            ("kernel_args: [a=\"b]", "must close its quotes"),
            ("cpus: 1, network_policy: {mode: tap, num_queues: 4}", "must be at most twice `cpus`"),
            ("user: me", "user: must be `host`"),
            ("cpus: 257", "cpus: must be at most 256"),
            ("shutdown_timeout_seconds: 0", "must be at least 0.1"),
            ("kernel_args: [init=/x]", "kernel_args[0]: cannot change"),
            ("network_policy: {dhcp: true}", "dhcp: needs `mode: tap`"),
            ("network_policy: {mode: bridge}", "mode: must be `none`, `gateway` or `tap`"),
            ("network_policy: a-name-that-is-too-long", "must be an interface's name"),
        ],
    );
    assert_nodes(
        &format!("{vm}network_policy: {{mode: tap, "),
        "}}",
        &[
            ("mac: x", "mac: must be like"),
            ("num_queues: 3", "must be even"),
            ("host_ip: 10.0.0.1", "needs both `host_ip` and `host_mask`"),
            ("host_ip: 10.0.0.1, host_mask: 255.0.255.0", "host_mask: must be a netmask"),
            ("guest_address: 10.0.0.2/33", "guest_address: must be like"),
            ("guest_address: 10.0.0.2/24, dhcp: true", "dhcp: cannot go with"),
            ("guest_address: 10.0.0.2/24, gateway: '::1'", "gateway: must have the IP version"),
            ("gateway: 10.0.0.1", "gateway: needs `guest_address`"),
            ("dns: [x]", "dns[0]: must be an IP address"),
        ],
    );
}

#[test]
fn a_schedule_watches_an_earlier_group() {
    let watch = |group| format!("schedule: {{everySeconds: 1, untilFanoutSettlesFrom: {group}}}");
    let spec = format!(
        "nodeDefaults: {{agent: shell}}, nodes: [{{id: group, prompt: p, fanout: {{count: 1}}, {}}}, {{id: b, prompt: p, {}}}]",
        watch("group"),
        watch("gruop"),
    );
    let expected = [
        "nodes[0].schedule: cannot go with `fanout`",
        "`group` is not a group listed before this node",
        "did you mean `group`?",
    ];
    assert_findings(&findings(pipeline(&spec)), &expected);
}

#[test]
fn a_sync_node_needs_another_machine() {
    let expected = "nodes[0].agent: `sync` needs a target whose `kind` is `ssh`, `ec2` or `ecs`";
    assert_findings(&findings(plain_file("", "agent: sync")), &[expected]);
}

#[test]
fn budgets_and_prices() {
    let price = |more: &str| format!("{{model: m, input_per_mtok: 1, output_per_mtok: 2, {more}}}");
    let tier = "{above_tokens: 5, input_per_mtok: 1, output_per_mtok: 2}";
    for (line, expected) in [
        ("budget: {usd: '0.5', tokens: 5000000000, wall_clock: 1d 2h30m}".into(), None),
        (format!("pricing: [{}]", price("cache_write1h_per_mtok: 0")), None),
        ("budget: {usd: $5}".into(), Some("budget.usd: ")),
        ("budget: {usd: -1}".into(), Some("budget.usd: must be")),
        ("budget: {tokens: 1.5}".into(), Some("budget.tokens: ")),
        ("budget: {wall_clock: '30'}".into(), Some("budget.wall_clock: must be a time with its unit")),
        (
            "node_defaults: {budget: {wall_clock: -1s}}".into(),
            Some("node_defaults.budget.wall_clock: must be"),
        ),
        ("pricing: [{model: m, input_per_mtok: 1}]".into(), Some("output_per_mtok")),
        (format!("pricing: [{0}, {0}]", price("")), Some("`m` is used more than once")),
        (format!("pricing: [{}]", price(&format!("long_context: [{tier}, {tier}]"))), Some("rising order")),
    ] {
        assert_findings(&findings(plain_file(&line, "agent: shell")), expected.as_slice());
    }
}

#[test]
fn only_the_gateway_policy_has_hosts_and_an_agent_needs_a_way_to_its_model() {
    for kind in ["kind: docker", "kind: cloud_hypervisor, kernel: k, rootfs: r"] {
        assert_nodes(
            &format!("target: {{{kind}, network_policy: "),
            "}",
            &[
                ("gateway", ""),
                ("{mode: gateway, hosts: ['*.a.test:443', 10.0.0.0/8]}", ""),
                ("{mode: gateway, hosts: ['https://a.test']}", "hosts[0]: must be like `example.com`"),
                ("{mode: gateway, dns: [10.0.0.1]}", "dns: "),
                ("none", "codex could reach no model; use `gateway`"),
            ],
        );
        let script = format!("agent: shell, target: {{{kind}, network_policy: ");
        assert_nodes(&script, "}", &[("none", ""), ("{hosts: [a.test]}", "hosts: needs `mode: gateway`")]);
    }
}
