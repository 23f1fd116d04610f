//! Reads the objects that a command line names.

use agentflow_console::{Backend, Selector};
use agentflow_crds::{Key, Kind, Resource, check_name, suggest};
use anyhow::Result;

use super::Verbs;
use crate::exit::refuse;

const KINDS: [(Kind, [&str; 3]); 5] = [
    (Kind::Agentiflow, ["agentiflows", "agentiflow", "af"]),
    (Kind::Pipeline, ["pipelines", "pipeline", "pl"]),
    (Kind::Unit, ["units", "unit", "un"]),
    (Kind::Secret, ["secrets", "secret", "secret"]),
    (Kind::ConfigMap, ["configmaps", "configmap", "cm"]),
];

pub(super) fn kind(word: &str) -> Result<Kind> {
    let lower = word.to_lowercase();
    let found = KINDS.iter().find(|(_, names)| names.contains(&lower.trim_end_matches(".agentflow.dev")));
    found.map(|(kind, _)| *kind).ok_or_else(|| {
        let hint = Some(suggest(&lower, KINDS.iter().flat_map(|(_, names)| &names[..2])))
            .filter(|hint| !hint.is_empty());
        let hint = hint.unwrap_or_else(|| format!("; write pipeline/{word} for a Pipeline of that name"));
        refuse(format!("`{word}` is not agentiflows, pipelines, units, secrets or configmaps{hint}"))
    })
}

fn keys_of(selectors: Vec<Selector>) -> Result<Vec<Key>> {
    let key = |selector: Selector| {
        selector.key().ok_or_else(|| refuse(format!("name one, as in {}/NAME", selector.kind.singular())))
    };
    selectors.into_iter().map(key).collect()
}

impl<B: Backend> Verbs<B> {
    /// Reads `KIND`, `KIND NAME...` or `KIND/NAME...`.
    pub(super) fn selectors(&self, words: &[String]) -> Result<Vec<Selector>> {
        let select = |word, name: Option<&str>| {
            let (namespace, name) = (Some(self.namespace().into()), name.map(String::from));
            Ok(Selector { name, ..Selector::all(kind(word)?, namespace) })
        };
        match words {
            [first, ..] if first.contains('/') => words
                .iter()
                .map(|word| {
                    let (kind, name) = word
                        .split_once('/')
                        .ok_or_else(|| refuse(format!("write `{word}` as KIND/NAME too")))?;
                    select(kind, Some(name))
                })
                .collect(),
            [kind] => Ok(vec![select(kind, None)?]),
            [kind, names @ ..] => names.iter().map(|name| select(kind, Some(name))).collect(),
            [] => Ok(Vec::new()),
        }
    }

    pub(super) fn keys(&self, words: &[String]) -> Result<Vec<Key>> {
        keys_of(self.selectors(words)?)
    }

    /// The Agentiflow that `word` names, with or without `agentiflow/`: by its name or run id, or by a
    /// prefix or suffix that fits no other.
    pub(super) async fn flow_key(&self, word: &str) -> Result<Key> {
        let (of_kind, name) = word.split_once('/').unwrap_or(("agentiflow", word));
        let key = Key { kind: kind(of_kind)?, namespace: self.namespace().into(), name: name.into() };
        if key.kind != Kind::Agentiflow {
            return Err(refuse(format!("{key} is not an Agentiflow")));
        }
        Ok(self.require(&self.spelt_out(key).await?).await?.key())
    }

    /// The only object of its kind whose name or run id begins or ends with the name of `key`.
    pub(super) async fn one_like(&self, key: &Key) -> Result<Option<Key>> {
        if key.name.is_empty() {
            return Ok(None);
        }
        let flows = self.find_all(&Selector { name: None, ..Selector::one(key) }).await?;
        let fits = |id: &str| id.starts_with(&key.name) || id.ends_with(&key.name);
        let found = flows.iter().filter(|flow| {
            fits(flow.name()) || flow.status().and_then(|status| status.run.as_deref()).is_some_and(fits)
        });
        match &found.map(Resource::name).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [name] => Ok(Some(Key { name: (*name).into(), ..key.clone() })),
            names => Err(refuse(format!(
                "`{}` fits several {}s: {}",
                key.name,
                key.kind.singular(),
                names.join(", ")
            ))),
        }
    }

    /// `key`, or the Agentiflow that its name abbreviates.
    async fn spelt_out(&self, key: Key) -> Result<Key> {
        if key.kind != Kind::Agentiflow || self.find(&key).await?.is_some() {
            return Ok(key);
        }
        Ok(self.one_like(&key).await?.unwrap_or(key))
    }

    /// `word` as `KIND/NAME`, if it is no kind and stands for an Agentiflow or a Pipeline. Whole names go first.
    pub(super) async fn with_kind(&self, word: &str) -> Result<String> {
        if word.contains('/') || kind(word).is_ok() {
            return Ok(word.into());
        }
        let key = |kind| Key { kind, namespace: self.namespace().into(), name: word.into() };
        for key in [Kind::Agentiflow, Kind::Pipeline].map(key) {
            if check_name(word).is_ok() && self.find(&key).await?.is_some() {
                return Ok(key.to_string());
            }
        }
        Ok(self.one_like(&key(Kind::Agentiflow)).await?.map_or_else(|| word.into(), |key| key.to_string()))
    }

    /// As [`selectors`](Self::selectors), where an Agentiflow may be named as for [`flow_key`](Self::flow_key).
    pub(super) async fn loose_selectors(&self, words: &[String]) -> Result<Vec<Selector>> {
        let mut selectors = match words {
            [only] => self.selectors(&[self.with_kind(only).await?])?,
            _ => self.selectors(words)?,
        };
        for selector in &mut selectors {
            if let Some(key) = selector.key() {
                selector.name = Some(self.spelt_out(key).await?.name);
            }
        }
        Ok(selectors)
    }

    /// The keys of objects that have runs.
    pub(super) async fn runnable(&self, words: &[String]) -> Result<Vec<Key>> {
        let keys = keys_of(self.loose_selectors(words).await?)?;
        match keys.iter().find(|key| !key.kind.runs()) {
            Some(key) => Err(refuse(format!("{key} has no runs"))),
            None => Ok(keys),
        }
    }
}
