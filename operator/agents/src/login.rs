//! Where each program keeps its user's login.

use agentflow_crds::Agent;

/// What a program needs to run on its user's login elsewhere.
#[derive(Clone, Copy, Debug)]
pub struct Login {
    /// Names its directory of settings.
    pub variable: &'static str,
    /// That directory otherwise, below the user's home.
    pub usual_dir: &'static str,
    /// The files and directories in it.
    pub files: &'static [&'static str],
    /// May hold a login in their place.
    pub token_variable: Option<&'static str>,
}

/// `None` for what is not a program with a login.
pub fn login(agent: Agent) -> Option<Login> {
    let (variable, usual_dir, files): (_, _, &[_]) = match agent {
        Agent::Codex => ("CODEX_HOME", ".codex", &["auth.json", "config.toml"]),
        Agent::Claude => ("CLAUDE_CONFIG_DIR", ".claude", &[".credentials.json"]),
        Agent::Pi => ("PI_CODING_AGENT_DIR", ".pi/agent", &["auth.json", "models.json", "settings.json"]),
        Agent::Kimi => {
            ("KIMI_CODE_HOME", ".kimi-code", &["config.toml", "credentials", "oauth", "device_id", "region"])
        }
        _ => return None,
    };
    let token_variable = (agent == Agent::Claude).then_some("CLAUDE_CODE_OAUTH_TOKEN");
    Some(Login { variable, usual_dir, files, token_variable })
}
