//! Answers what a trigger asks of a repository, without a checkout.

use std::ffi::OsString;
use std::path::Path;

use agentflow_crds::{GitQuestion, GitSource};

use super::{Git, credentials};

/// Asks with git in the environment `variables`. `secret` has the keys of the source's Secret.
/// This blocks. An error is one line, with no secret in it.
pub fn ask_git(
    source: &GitSource,
    question: &GitQuestion,
    variables: Vec<(OsString, OsString)>,
    secret: Option<credentials::Keys>,
) -> Result<String, String> {
    if let Some(problem) = source.check().first() {
        return Err(format!("workspace.git.{problem}"));
    }
    let mut git = Git::new(variables);
    let offered = secret.map_or(Ok(()), |keys| credentials::offer(&mut git, &source.url, keys));
    let name = source.reference.as_deref().unwrap_or("HEAD");
    let answer = offered.and_then(|()| match question {
        GitQuestion::Tip => tip(&git, &source.url, name),
        GitQuestion::Touches { base, paths } => {
            touches(&git, &source.url, [base.as_deref().unwrap_or("HEAD"), name], paths)
        }
    });
    answer.map_err(|cause| format!("cannot read {}: {cause}", source.url))
}

/// The names are tried in the order that a checkout tries them.
fn tip(git: &Git, url: &str, name: &str) -> Result<String, String> {
    let is_id = name.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_id && name.len() >= 40 {
        return Ok(name.into());
    }
    let (branch, tag) = (format!("refs/heads/{name}"), format!("refs/tags/{name}"));
    let names = [&branch, &format!("{tag}^{{}}"), &tag, &format!("{name}^{{}}"), name];
    let listed = git.run(Path::new("/"), &[&["ls-remote", "--", url], &names[..]].concat())?;
    let commit = |name: &str| listed.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t'));
    let found = names.into_iter().find_map(commit).map(String::from);
    let hint = if is_id { "; with a trigger, give a commit's id in full" } else { "" };
    found.ok_or_else(|| format!("it has no branch or tag `{name}`{hint}"))
}

/// Fetches the history and the trees of both sides, but no file's content where the server can leave that out.
fn touches(git: &Git, url: &str, [base, head]: [&str; 2], paths: &[String]) -> Result<String, String> {
    let dir = tempfile::tempdir().map_err(|error| error.to_string())?;
    let run = |arguments: &[&str]| git.run(dir.path(), arguments);
    run(&["init", "--quiet", "--bare", "--template="])?;
    run(&["remote", "add", "--", "origin", url])?;
    let sides = [format!("{base}:refs/sides/base"), format!("{head}:refs/sides/head")];
    run(&["fetch", "--progress", "--no-tags", "--filter=blob:none", "--", "origin", &sides[0], &sides[1]])?;
    let specs = paths.iter().map(|glob| match glob.strip_prefix('!') {
        Some(glob) => format!(":(glob,exclude){glob}"),
        None => format!(":(glob){glob}"),
    });
    let specs: Vec<_> = specs.collect();
    // What a forced push has taken away is a change too, so only a branch is compared where the two parted.
    let is_commit = base.len() >= 40 && base.bytes().all(|byte| byte.is_ascii_hexdigit());
    let range =
        if is_commit { "refs/sides/base..refs/sides/head" } else { "refs/sides/base...refs/sides/head" };
    let diff = ["diff", "--name-only", "--no-renames", range, "--"];
    let changed = run(&diff.into_iter().chain(specs.iter().map(String::as_str)).collect::<Vec<_>>())?;
    Ok((!changed.is_empty()).to_string())
}
