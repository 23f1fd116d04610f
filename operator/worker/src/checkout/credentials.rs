//! Gives git the keys of a Secret.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use super::git::Git;

/// The keys of a Secret.
pub(super) type Keys<'a> = &'a BTreeMap<String, Vec<u8>>;

const NEEDED: &str = "the Secret needs `password` (and perhaps `username`) for an HTTP(S) URL, \
                      or `ssh-privatekey` (or `identity`) and `known_hosts` for an SSH URL";
/// For a token alone. Servers that take tokens want some name, and one of them wants this.
const DEFAULT_USERNAME: &str = "x-access-token";
/// The Secret's key and hosts are the only ones, whatever the user has.
const SSH: &str = "ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none \
                   -o StrictHostKeyChecking=yes -o GlobalKnownHostsFile=/dev/null -o UpdateHostKeys=no";

/// Lets `git` use the Secret for `url` alone.
pub(super) fn offer(git: &mut Git, url: &str, keys: Keys) -> Result<(), String> {
    match url.split_once("://") {
        _ if url.starts_with('/') => Err("a path takes no credentials; leave `secretRef` out".into()),
        Some((scheme @ ("http" | "https"), rest)) => http(git, scheme, rest, keys),
        Some(("ssh", _)) | None => ssh(git, keys),
        Some((scheme, _)) => Err(format!("a {scheme} URL takes no credentials; leave `secretRef` out")),
    }
}

fn http(git: &mut Git, scheme: &str, rest: &str, keys: Keys) -> Result<(), String> {
    let authority = rest.split('/').next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let password = line(keys, "password")?.ok_or(NEEDED)?;
    // Git takes a name in the URL by itself.
    let username = line(keys, "username")?.or((host == authority).then(|| DEFAULT_USERNAME.into()));
    let username = username.map(|name| format!("username={name}\n")).unwrap_or_default();
    let answer = git.hold(&format!("{username}password={password}\n"))?;
    git.settings.extend([
        // The user's own helpers would store the password.
        "credential.helper=".into(),
        format!("credential.{scheme}://{host}.helper=!f() {{ test $1 != get || cat {answer}; }}; f"),
    ]);
    git.password = Some(password);
    Ok(())
}

/// A Secret's private key and known hosts, as files have them. `needed` is the error if it has no key.
pub(crate) fn ssh_keys(keys: Keys, needed: &str) -> Result<(String, String), String> {
    let key = value(keys, "ssh-privatekey")?.or(value(keys, "identity")?).ok_or(needed)?;
    let hosts = value(keys, "known_hosts")?
        .ok_or("the Secret needs `known_hosts` too, with the server's key as `ssh-keyscan` prints it")?;
    // ssh takes a key only with its last newline.
    Ok((key + "\n", hosts + "\n"))
}

fn ssh(git: &mut Git, keys: Keys) -> Result<(), String> {
    let (key, hosts) = ssh_keys(keys, NEEDED)?;
    let (key, hosts) = (git.hold(&key)?, git.hold(&hosts)?);
    let command = format!("{SSH} -o UserKnownHostsFile={hosts} -i {key}");
    git.variables
        .extend([("GIT_SSH_COMMAND".into(), command.into()), ("GIT_SSH_VARIANT".into(), "ssh".into())]);
    Ok(())
}

/// A key's text without its last line break, unless it is absent or empty.
fn value(keys: Keys, key: &str) -> Result<Option<String>, String> {
    let text = keys.get(key).map(|bytes| str::from_utf8(bytes)).transpose();
    let text = text.map_err(|error| format!("cannot read the Secret's `{key}`: {error}"))?;
    Ok(text.map(|text| text.trim_end_matches(['\r', '\n']).to_owned()).filter(|it| !it.is_empty()))
}

/// The keys of a Secret that is mounted at `directory`.
pub fn mounted_keys(directory: &Path) -> io::Result<BTreeMap<String, Vec<u8>>> {
    let files = fs::read_dir(directory)?.flatten().filter(|entry| entry.path().is_file());
    files.map(|file| Ok((file.file_name().to_string_lossy().into(), fs::read(file.path())?))).collect()
}

fn line(keys: Keys, key: &str) -> Result<Option<String>, String> {
    match value(keys, key)? {
        Some(text) if text.contains(['\0', '\r', '\n']) => {
            Err(format!("the Secret's `{key}` must be one line"))
        }
        text => Ok(text),
    }
}
