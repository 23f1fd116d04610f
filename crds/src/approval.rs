//! A person's answer to a gate. It travels as an annotation, so giving one takes the right to edit the object.

use std::collections::BTreeMap;
use std::fmt;

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The value of an annotation `approval.agentflow.dev/TOKEN`: `approve` or `reject`, then perhaps `: COMMENT`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// Whether the gate is passed.
    pub approved: bool,
    /// It becomes the gate's output.
    pub comment: String,
}

impl Approval {
    /// The longest comment. All annotations of an object share 256 KiB.
    pub const MAX_COMMENT_BYTES: usize = 16 << 10;
    const PREFIX: &str = "approval.agentflow.dev/";

    /// The annotation that answers one asking of one gate. So one that is left behind passes nothing later.
    pub fn annotation(run: &str, node: &str, attempt: u32) -> String {
        let digest = Sha256::digest(format!("{run}\n{node}\n{attempt}"));
        format!("{}{}", Self::PREFIX, hex::encode(&digest[..8]))
    }

    /// The answers on an object, by annotation. `None` stands for a value that is neither yes nor no.
    pub fn all_of(metadata: &ObjectMeta) -> BTreeMap<String, Option<Self>> {
        let all = metadata.annotations.iter().flatten().filter(|(key, _)| key.starts_with(Self::PREFIX));
        all.map(|(key, value)| (key.clone(), Self::read(value))).collect()
    }

    fn read(value: &str) -> Option<Self> {
        let (verdict, comment) = value.split_once(':').unwrap_or((value, ""));
        let approved =
            [("approve", true), ("reject", false)].into_iter().find(|it| it.0 == verdict.trim())?.1;
        Some(Self { approved, comment: comment.trim().into() })
    }
}

impl fmt::Display for Approval {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", if self.approved { "approve" } else { "reject" }, self.comment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_verdicts_are_answers() {
        let answer = |approved, comment: &str| Some(Approval { approved, comment: comment.into() });
        assert_eq!(Approval::read("approve"), answer(true, ""));
        assert_eq!(Approval::read("reject: see: this"), answer(false, "see: this"));
        assert_eq!(Approval::read(&answer(true, "a\nb").unwrap().to_string()), answer(true, "a\nb"));
        assert_eq!(["", "approved?", "no"].map(Approval::read), [None, None, None]);
    }
}
