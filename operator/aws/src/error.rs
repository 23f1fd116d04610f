//! Why a call failed.

/// Why something could not be done on AWS. It holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message describes its variant")]
pub enum Error {
    #[error("{0}")]
    Credentials(String),
    #[error("AWS refused {action} ({code}): {message}")]
    Refused { action: &'static str, code: String, message: String },
    #[error("AWS throttled {action} ({code}) in each of {tries} tries")]
    Throttled { action: &'static str, code: String, tries: u32 },
    /// It may have taken effect.
    #[error("AWS did not answer {action}: {cause}")]
    Unanswered { action: &'static str, cause: String },
    #[error("{0}")]
    Unfit(String),
    /// The machine is ended all the same.
    #[error("the snapshot failed: {0}")]
    Unsaved(String),
}

impl Error {
    pub(crate) fn has_code(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    /// Takes a refusal with this code for an answer.
    pub(crate) fn allow<T>(result: Result<T, Self>, code: &str) -> Result<Option<T>, Self> {
        match result {
            Err(error) if error.has_code(code) => Ok(None),
            result => result.map(Some),
        }
    }
}
