//! What both `validate` and an API server say.

pub(crate) const OUTSIDE_WORKSPACE: &str = "must be a relative path that stays inside `workspace`";
pub(crate) const UNSHARED_WORKSPACE: &str =
    "more than 1 needs `workspace.claimName` or `workspace.readOnly`, so that all see the same files";
pub(crate) const URL_FORMS: &str = "must be like `https://host/path`, `user@host:path` or `/path`";
pub(crate) const URL_HELPER: &str = "must not name a helper, as `ext::` does";
pub(crate) const URL_PASSWORD: &str =
    "must not hold a password; put that in a Secret, and name it in `secretRef`";
pub(crate) const TIME_FORMS: &str = "must be a time with its unit, such as `90s`, `30m` or `1h30m`";
pub(crate) const REF_FORMS: &str =
    "must be a branch, a tag, a commit id or a full name such as `refs/pull/1/head`";
pub(crate) const NOT_IN_TEMPLATE: &str =
    "cannot be set in a workflow, which takes it from the run that starts it";
pub(crate) const UNAUTHORIZED: &str = "must be true: you say that you may have this scope examined";
pub(crate) const ONE_TARGET: &str = "needs exactly one of `findings` or `asset`";
pub(crate) const REACH: &str = "must be above 0, and at most 1";
pub(crate) const HOSTS_NEED_GATEWAY: &str = "needs `mode: gateway`";
pub(crate) const NO_TRIGGER: &str = "needs `schedule`, `git` or `webhook`";
pub(crate) const NEEDS_SCHEDULE: &str = "needs `schedule`";
pub(crate) const NEEDS_GIT: &str = "needs `workspace.git` or `trigger.repositories`";
pub(crate) const SCHEDULE_FORMS: &str =
    "must be five cron fields such as `0 2 * * *`, a name such as `@daily`, or like `@every 6h`";
pub(crate) const SCHEDULE_NEVER: &str = "names a day that never comes";
pub(crate) const TIME_ZONE: &str = "must be a name of the IANA database, such as `Europe/Berlin`";
