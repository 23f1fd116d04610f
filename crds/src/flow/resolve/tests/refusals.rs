use super::{agent_map, flow, load, workflow};
use crate::manifest::tests::assert_findings;

/// Each spec has exactly the one finding beside it.
fn assert_refused(cases: &[(&str, &str)]) {
    for (spec, expected) in cases {
        let (mission, found) = load(&flow(spec));
        assert_findings(&found, &[expected]);
        assert!(mission.is_none(), "{spec}");
    }
}

#[test]
fn the_scope_must_be_authorized_and_its_roots_usable() {
    assert_refused(&[
        ("scope: {authorized: false}", "scope.authorized: must be true"),
        (
            "scope: {authorized: true, roots: [{kind: 'code:file', path: a}]}",
            "roots[0].kind: `code:file` is no root kind; use `code:repo`",
        ),
        ("scope: {authorized: true, roots: [{kind: 'code:rpo', path: a}]}", "did you mean `code:repo`?"),
        (
            "scope: {authorized: true, roots: [{kind: repo, path: a/../..}]}",
            "roots[0].path: must be a relative path",
        ),
        (
            "scope: {authorized: true, roots: [{kind: repo, path: /etc}]}",
            "roots[0].path: must be a relative path",
        ),
        (
            "scope: {authorized: true, roots: [{kind: repo, path: ., host: h}]}",
            "roots[0].host: is no coordinate of `code:repo`",
        ),
        (
            "scope: {authorized: true, roots: [{kind: repo, path: ., include: ['a[']}]}",
            "include[0]: is not a valid glob",
        ),
        (
            "scope: {authorized: true, roots: [{kind: repo, path: ., exclude: [./a]}]}",
            "exclude[0]: must not start with `/`",
        ),
        (
            "engagementProfiles: [web], scope: {authorized: true, roots: [{kind: site}]}",
            "roots[0]: a root of kind `web:site` needs `url`",
        ),
        (
            "engagementProfiles: [web], scope: {authorized: true, roots: [{kind: site, url: example.com}]}",
            "roots[0].url: must be like",
        ),
        ("engagementProfiles: [network]", "scope.roots: is required"),
    ]);
}

#[test]
fn a_goal_that_could_never_be_met_is_refused() {
    assert_refused(&[
        (
            "goals: [{id: g, objective: o, target: {findings: {}, countGte: 0}}]",
            "countGte: must be at least 1",
        ),
        ("goals: [{id: g, objective: o, target: {findings: {}}}]", "countGte: is required"),
        ("goals: [{id: g, objective: o, target: {countGte: 1}}]", "target: needs exactly one of"),
        (
            "goals: [{id: g, objective: o, target: {findings: {}, countGte: 1, allJudged: true}}]",
            "countGte: cannot go with `allJudged`",
        ),
        (
            "goals: [{id: g, objective: o, target: {findings: {}, countGte: 1, verifyCheck: with_poc}}]",
            "verifyCheck: needs `verified` or `verifyWith`",
        ),
        (
            "goals: [{id: g, objective: o, target: {findings: {}, countGte: 1}, verifyWith: nobody}]",
            "verifyWith: `nobody` is not in `pool.agents`",
        ),
        (
            "goals: [{id: g, objective: o, target: {findings: {}, countGte: 1}, verifyWith: reviewer}]",
            "verifyWith: `reviewer` needs `findings.verify`",
        ),
        (
            "pool: {agents: [lead, reviewer]}, goals: [{id: g, objective: o, target: {findings: {}, countGte: 1, verified: true}}]",
            "verified: can never be met",
        ),
        (
            "agents: [{name: lead, dispatchableAgents: [reviewer]}], goals: [{id: g, objective: o, target: {findings: {}, countGte: 1, verified: true}}]",
            "verified: can never be met",
        ),
        (
            "agentDefaults: {findingsProfile: summary}, goals: [{id: g, objective: o, target: {findings: {}, countGte: 1, verified: true, verifyCheck: with_poc}}]",
            "verifyCheck: can never be met",
        ),
        (
            "agents: [{name: lead, dispatchableAgents: [reviewer]}, {name: reviewer, tools: [dispatch]}], goals: [{id: g, objective: o, target: {findings: {}, countGte: 1, verified: true}}]",
            "verified: can never be met",
        ),
        ("pool: {agents: [lead]}", "pool.agents: has no agent with `findings.verify`"),
        ("goals: [{id: g, objective: o, target: {asset: {kind: file}}}]", "depthAtLeast: is required"),
        (
            "goals: [{id: g, objective: o, target: {asset: {kind: file}, depthAtLeast: tested}}]",
            "depthAtLeast: for `code:file` it must be `unreviewed` or `reviewed`",
        ),
        (
            "goals: [{id: g, objective: o, target: {asset: {kind: host}, depthAtLeast: reviewed}}]",
            "asset.kind: must be `code:repo`",
        ),
        (
            "goals: [{id: g, objective: o, target: {asset: {kind: file, locator: {url: u}}, depthAtLeast: reviewed}}]",
            "locator.url: is none of the coordinates",
        ),
        (
            "goals: [{id: g, objective: o, target: {asset: {kind: file, locator: {path: srcs/a}}, depthAtLeast: reviewed}}], scope: {authorized: true, roots: [{kind: repo, path: src}]}",
            "locator.path: can never be met",
        ),
        (
            "pool: {agents: [lead]}, goals: [{id: g, objective: o, target: {asset: {kind: file}, depthAtLeast: reviewed, verified: true}}]",
            "has `assets.verify`",
        ),
        ("coverage: {reach: 0}", "coverage.reach: must be above 0"),
        ("coverage: {reach: 1, depth: deep}", "coverage.depth: for `code:file`"),
        ("coverage: {reach: 1, kinds: []}", "coverage.kinds: must not be empty"),
        ("coverage: {reach: 1, kinds: [file, 'code:file']}", "kinds[1]: `code:file` is used more than once"),
        (
            "engagementProfiles: [code, network], scope: {authorized: true, roots: [{kind: host, host: h}]}",
            "coverage: `code:file` is made of files",
        ),
    ]);
}

#[test]
fn the_pool_and_the_limits_must_make_sense() {
    assert_refused(&[
        (
            "lead: boss, pool: {agents: [verifier]}, agents: [{name: boss}]",
            "lead: `boss` is not in `pool.agents`",
        ),
        ("pool: {agents: [lead, verifer]}", "pool.agents[1]: there is no agent `verifer`"),
        ("agents: [{name: a}, {name: a}]", "agents[1].name: `a` is used more than once"),
        ("agents: [{name: 'a#1'}]", "agents[0].name: must be 1 to 63"),
        ("agents: [{name: broadcast}]", "agents[0].name: is an address"),
        (
            "agents: [{name: a, tools: [grep, finding.verify]}]",
            "tools[1]: there is no tool `finding.verify`; did you mean `findings.verify`?",
        ),
        ("agents: [{name: a, agent: shell}]", "agents[0].agent: must be `codex`"),
        ("agents: [{name: a, agent: kimi, effort: high}]", "agents[0].effort: is not for `kimi`"),
        ("agents: [{name: a, agent: codex, maxTokens: 9}]", "agents[0].maxTokens: is not for `codex`"),
        ("agents: [{name: a, agent: pi, tools: [ast_grep]}]", "agents[0].tools: `ast_grep` is only for"),
        ("agents: [{name: a, executable: x}]", "agents[0].executable: is not for `builtin`"),
        (
            "agents: [{name: lead, model: m, provider: {name: nobody}}]",
            "agents[0].provider.name: builtin knows no provider",
        ),
        (
            "agentDefaults: {skills: [a]}, agents: [{name: a, skills: ['']}]",
            "agents[0].skills[0]: must not be empty",
        ),
        ("agentDefaults: {env: {'A=': x}}", "agentDefaults.env.A=: a variable's name"),
        (
            "target: {cwd: a}, agents: [{name: a, target: {cwd: b}}]",
            "agents[0].target: differs from the flow's",
        ),
        ("target: {kind: ssh}", "spec.target.host: is required"),
        ("budget: {softAt: 1.5}", "budget.softAt: must be at most 1"),
        ("budget: {wallClock: soon}", "budget.wallClock: must be a time"),
        ("round: {ceiling: {wallClock: '3'}}", "ceiling.wallClock: must be a time"),
        ("round: {leadMaxTurns: 0}", "leadMaxTurns: must be at least 1"),
        ("trigger: {schedule: nightly}", "trigger.schedule: must be five cron fields"),
    ]);
}

#[test]
fn profiles_must_exist_be_sound_and_not_overlap() {
    assert_refused(&[
        ("engagementProfiles: [cod]", "[0]: names `cod`, which is no profile; did you mean `code`?"),
        ("engagementProfiles: []", "engagementProfiles: must not be empty"),
        (
            "engagementProfiles: [network, pentest]",
            "[1]: `pentest` includes `network`, which is active already",
        ),
        (
            "engagementProfiles: [p], profiles: [{id: p, includes: [p]}]",
            "`p` includes `p`, which is active already",
        ),
        (
            "engagementProfiles: [p], profiles: [{id: p, includes: [q]}]",
            "`p` includes `q`, which is no profile",
        ),
        (
            "engagementProfiles: [p], profiles: [{id: p, assetKinds: [{id: a}, {id: b, parent: b}], coverage: {enumerates: [a], depthLadder: [seen]}}]",
            "assetKinds[1].parent: leads back",
        ),
        (
            "engagementProfiles: [p], profiles: [{id: p, assetKinds: [{id: a, files: ['*']}], coverage: {enumerates: [a], depthLadder: [seen]}}]",
            "files: needs `path` in `coordinates`",
        ),
        (
            "engagementProfiles: [p], profiles: [{id: p, assetKinds: [{id: a}, {id: b, coordinates: [prot]}], coverage: {enumerates: [a], depthLadder: [seen]}}]",
            "did you mean `port`?",
        ),
        (
            "engagementProfiles: [p], profiles: [{id: p, includes: [code], completeness: [{id: c, label: l, satisfiedWhen: {any: [{has: x}]}}]}]",
            "satisfiedWhen: is no predicate: unknown variant `has`",
        ),
    ]);
}

#[test]
fn a_plain_file_has_all_its_problems_listed_by_line_in_its_own_spelling() {
    let text = "name: f\nlead: boss\nscope: {authorized: false}\npool: {agents: [reviewer]}\ngoals:\n\
                - {id: g, objective: o, target: {findings: {}, count_gte: 0}}\n\
                - {id: g, objective: o, target: {findings: {}}, verify_with: nobody}\nbudget: {wall_clock: x}";
    let expected = [
        "f:2: lead: `boss` is not in",
        "f:3: scope.authorized",
        "f:6: goals[0].target.count_gte: must be at least 1",
        "f:7: goals[1].id: `g` is used more than once",
        "f:7: goals[1].target.count_gte: is required, unless there is `all_judged`",
        "f:7: goals[1].verify_with",
        "f:8: budget.wall_clock",
    ];
    assert_findings(&load(text).1, &expected);
    assert_findings(&load("name: f\nscope: {authorized: true}").1, &["f:1: goals: is required"]);
}

#[test]
fn what_a_catalog_gives_is_blamed_on_the_pool() {
    let node = "nodes: [{id: a, agent: shell, prompt: p, target: {cwd: b}}]";
    let text = [
        flow("target: {cwd: a}, pool: {agents: [lead, verifier, twice], workflows: [lead, own, away]}"),
        agent_map("m", "verifier", "---\nname: verifier\ntols: []\n---\n"),
        agent_map("m1", "twice", "---\nname: twice\n---\n"),
        agent_map("m2", "twice", "---\nname: twice\n---\n"),
        workflow("lead", node),
        workflow("own", &format!("budget: {{usd: 1}}, {node}")),
    ];
    let expected = [
        "pool.agents[1]: agent `verifier`: configmap/m:3: tols: unknown key",
        "pool.agents[2]: agent `twice`: configmap/m2 and another",
        "pool.workflows[0]: `lead` names both",
        "pool.workflows[1]: workflow `own`: budget: cannot be set in a workflow",
        "pool.workflows[1]: workflow `own`: nodes[0].target: differs",
    ];
    assert_findings(&load(&text.concat()).1, &expected);
}

#[test]
fn a_star_starts_every_agent_and_a_misspelt_name_is_pointed_out() {
    let (mission, found) = load(&flow("agents: [{name: lead, dispatchableAgents: ['*', reviwer]}]"));
    assert_findings(&found, &["dispatchableAgents: `reviwer` is not in the pool; did you mean `reviewer`?"]);
    assert!(mission.is_some());
}

#[test]
fn warnings_do_not_refuse() {
    let (mission, found) = load(&flow(
        "goals: [{id: g, objective: o, required: false, target: {findings: {}, countGte: 1}}], round: {leadMaxTurns: 5}, \
         pool: {agents: [lead]}, agents: [{name: lead, agent: claude, permissionMode: ask}, {name: idle}]",
    ));
    let expected = [
        "spec.budget: only a stop or a stall can end this run",
        "spec.agents[0].permissionMode: nobody is there to ask",
        "spec.round.leadMaxTurns: does not hold on a subscription",
        "spec.agents[1]: is not in `pool.agents`",
    ];
    assert_findings(&found, &expected);
    assert!(mission.is_some());
}
