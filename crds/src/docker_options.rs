//! The options of `docker run` that a target's `extraArgs` may hold.

use std::collections::BTreeMap;

use crate::{Target, suggest};

const SWITCHES: [&str; 3] = ["--init", "--oom-kill-disable", "--read-only"];
#[rustfmt::skip]
const WITH_VALUE: [&str; 17] = [
    "--cpus", "--cpu-shares", "--cpuset-cpus", "--memory", "--memory-reservation", "--memory-swap",
    "--pids-limit", "--shm-size", "--ulimit", "--label", "--hostname", "--platform", "--pull", "--log-driver",
    "--log-opt", "--stop-signal", "--stop-timeout",
];

/// Each field is the option of that name. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "Docker documents them")]
pub struct DockerOptions {
    pub init: Option<bool>,
    pub oom_kill_disable: Option<bool>,
    pub read_only: Option<bool>,
    /// `--cpus`, in billionths.
    pub nano_cpus: Option<i64>,
    pub cpu_shares: Option<i64>,
    pub cpuset_cpus: Option<String>,
    pub memory: Option<i64>,
    pub memory_reservation: Option<i64>,
    pub memory_swap: Option<i64>,
    pub pids_limit: Option<i64>,
    pub shm_size: Option<i64>,
    /// The soft and the hard limit of each.
    pub ulimits: BTreeMap<String, (i64, i64)>,
    pub labels: BTreeMap<String, String>,
    pub hostname: Option<String>,
    pub platform: Option<String>,
    pub pull: Pull,
    pub stop_signal: Option<String>,
    pub stop_timeout: Option<i64>,
    pub log_driver: Option<String>,
    pub log_options: BTreeMap<String, String>,
}

/// When an image is pulled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Pull {
    /// When the engine does not have it.
    #[default]
    Missing,
    /// Before each attempt.
    Always,
    /// Never.
    Never,
}

/// A target's `engine`. All are spoken to in Docker's API, and differ in where their socket is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ContainerEngine {
    /// Docker.
    #[default]
    Docker,
    /// Podman's API service.
    Podman,
    /// Whichever this client says that it uses.
    #[strum(default)]
    Client(String),
}

impl ContainerEngine {
    /// That of a valid target.
    pub fn of(target: &Target) -> Self {
        target.non_local.as_ref().and_then(|it| it.engine.as_ref()?.parse().ok()).unwrap_or_default()
    }
}

impl DockerOptions {
    /// Whether a log driver is to get the node's output. Options alone are for the engine's own.
    pub fn is_logged(&self) -> bool {
        self.log_driver.as_ref().map_or(!self.log_options.is_empty(), |driver| driver != "none")
    }

    /// What is well-formed in `arguments`, and what is wrong at each other index.
    pub fn parse(arguments: &[String]) -> (Self, Vec<(usize, String)>) {
        let (mut options, mut problems) = (Self::default(), Vec::new());
        let mut arguments = arguments.iter().enumerate().peekable();
        while let Some((index, argument)) = arguments.next() {
            let (option, value) =
                argument.split_once('=').map_or((&**argument, None), |(it, value)| (it, Some(value)));
            let taken = if SWITCHES.contains(&option) {
                options.set(option, value.unwrap_or("true"))
            } else if WITH_VALUE.contains(&option) {
                let value = value.or_else(|| Some(arguments.next()?.1)).filter(|it| !it.trim().is_empty());
                value.ok_or("needs a value").and_then(|value| options.set(option, value))
            } else {
                let hint = suggest(option, SWITCHES.iter().chain(&WITH_VALUE));
                let message = "is not one of the resource and lifecycle options allowed here";
                problems.push((index, format!("`{option}` {message}{hint}")));
                // What follows is most likely its value.
                arguments.next_if(|(_, next)| !next.starts_with('-'));
                continue;
            };
            problems.extend(taken.err().map(|problem| (index, format!("`{option}` {problem}"))));
        }
        (options, problems)
    }

    fn set(&mut self, option: &str, value: &str) -> Result<(), &'static str> {
        let switch = || value.parse().map(Some).map_err(|_| "takes only `true` or `false`");
        let whole = || value.parse().map(Some).map_err(|_| "takes a whole number");
        let size = || size(value).map(Some).ok_or("takes a size, such as `512m` or `2g`");
        match option {
            "--init" => self.init = switch()?,
            "--oom-kill-disable" => self.oom_kill_disable = switch()?,
            "--read-only" => self.read_only = switch()?,
            "--cpus" => self.nano_cpus = Some(scaled(value, 1e9).ok_or("takes a number, such as `1.5`")?),
            "--cpu-shares" => self.cpu_shares = whole()?,
            "--cpuset-cpus" => self.cpuset_cpus = Some(value.into()),
            "--memory" => self.memory = size()?,
            "--memory-reservation" => self.memory_reservation = size()?,
            "--memory-swap" => self.memory_swap = if value == "-1" { Some(-1) } else { size()? },
            "--pids-limit" => self.pids_limit = whole()?,
            "--shm-size" => self.shm_size = size()?,
            "--ulimit" => {
                self.ulimits.extend([ulimit(value).ok_or("takes `NAME=SOFT` or `NAME=SOFT:HARD`")?]);
            }
            "--label" => {
                let (name, text) = value.split_once('=').unwrap_or((value, ""));
                if name.starts_with("agentflow.") {
                    return Err("cannot set a label that starts with `agentflow.`");
                }
                self.labels.insert(name.into(), text.into());
            }
            "--hostname" => self.hostname = Some(value.into()),
            "--platform" => self.platform = Some(value.into()),
            "--pull" => self.pull = value.parse().map_err(|_| "takes `missing`, `always` or `never`")?,
            "--stop-signal" => self.stop_signal = Some(value.into()),
            "--stop-timeout" => self.stop_timeout = whole()?,
            "--log-driver" => self.log_driver = Some(value.into()),
            _ => {
                let (name, text) = value.split_once('=').ok_or("takes `NAME=VALUE`")?;
                self.log_options.insert(name.into(), text.into());
            }
        }
        Ok(())
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the range is checked")]
fn scaled(number: &str, factor: f64) -> Option<i64> {
    let value = number.parse::<f64>().ok()? * factor;
    (0.0..9e18).contains(&value).then(|| value.round() as i64)
}

/// Docker's units are powers of 1024, however they are spelt.
fn size(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix("ib").filter(|it| !it.is_empty()).or(unit.strip_suffix('b')).unwrap_or(unit);
    let (power, _) = (0..).zip(["", "k", "m", "g", "t", "p"]).find(|(_, name)| *name == unit)?;
    scaled(number.trim_end(), 1024_f64.powi(power))
}

fn ulimit(text: &str) -> Option<(String, (i64, i64))> {
    let (name, limits) = text.split_once('=')?;
    let (soft, hard) = limits.split_once(':').unwrap_or((limits, limits));
    Some((name.into(), (soft.parse().ok()?, hard.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> (DockerOptions, Vec<(usize, String)>) {
        DockerOptions::parse(&line.split(' ').map(Into::into).collect::<Vec<_>>())
    }

    #[test]
    fn values_are_read_as_docker_reads_them() {
        let (options, problems) = parse(
            "--cpus .5 --memory=1.5GiB --shm-size 64m --memory-swap -1 --ulimit nofile=8:9 --label a=b=c",
        );
        assert_eq!(problems, []);
        let numbers = [options.nano_cpus, options.memory, options.shm_size, options.memory_swap];
        assert_eq!(numbers, [500_000_000, 3 << 29, 64 << 20, -1].map(Some));
        assert_eq!((options.ulimits["nofile"], &*options.labels["a"]), ((8, 9), "b=c"));
    }

    #[test]
    fn each_bad_value_is_named() {
        let line = "--cpus=NaN --memory=1x --memory=-1 --ulimit=a --pull=now --log-driver= --log-opt=a \
                    --init=1 --label=agentflow.worker=w --shm-size=é";
        let indices: Vec<_> = parse(line).1.into_iter().map(|(index, _)| index).collect();
        assert_eq!(indices, (0..10).collect::<Vec<_>>());
    }
}
