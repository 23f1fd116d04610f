//! One machine, from its record to its removal.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agentflow_aws::scripts::{self, Boot, Greeting};
use agentflow_aws::{Account, Error, Machine, Names, Plan, Polling, State, Task, Variables, Wishes};
use agentflow_crds::Reason;
use agentflow_link::{Failure, Stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use super::failure;
use super::login::{KeyPair, Login};
use super::remains::Record;
use crate::attempt::Attempt;
use crate::local::expand_home;
use crate::remote::ssh::Identity;
use crate::remote::{self, Machines, lost, refused};

const BOOT_PATIENCE: Duration = Duration::from_mins(10);
/// A connection may drop a moment before AWS says why.
const NEWS_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Rental {
    pub(super) plan: Plan,
    account: Account,
    names: Names,
    record: Record,
    scratch: Arc<Path>,
    /// From the request for a machine, until that is refused or the machine is known to be gone.
    may_exist: AtomicBool,
    machine: OnceLock<Machine>,
    /// Present from the end of its boot until it is known to be gone.
    login: Mutex<Option<Login>>,
    /// What its start has last waited for.
    obstacle: Mutex<String>,
    is_kept: AtomicBool,
    connection: Mutex<Arc<Machines>>,
    heart: Mutex<JoinSet<()>>,
    ended: OnceCell<Result<(), Error>>,
}

impl Rental {
    /// Nothing is made yet.
    pub(super) async fn new(attempt: &Attempt, plan: Plan) -> Result<Self, Failure> {
        let secret = attempt.launch.remote.as_ref().map(|it| it.secret.clone()).unwrap_or_default();
        let variables = Variables::of_target(attempt.launch.task.target.secret(), &secret);
        let (variables, site) = (variables.map_err(|it| failure(&it))?, plan.site());
        let account = Account::open(&variables, &site.region).await.map_err(|it| failure(&it))?;
        let names = Names::new(&attempt.host.leases.installation, &attempt.worker, &attempt.launch.id.node);
        Ok(Self {
            record: Record::before_creating(attempt, &names.machine, site, variables).map_err(refused)?,
            plan,
            account,
            names,
            scratch: attempt.scratch.clone(),
            may_exist: false.into(),
            machine: OnceLock::new(),
            login: Mutex::default(),
            obstacle: Mutex::new("AWS had not made the machine".into()),
            is_kept: false.into(),
            connection: Mutex::default(),
            heart: Mutex::default(),
            ended: OnceCell::new(),
        })
    }

    pub(super) fn is_ready(&self) -> bool {
        self.login.lock().is_some()
    }

    fn ready(&self) -> Result<(&Machine, Login), Failure> {
        self.machine.get().zip(self.login.lock().clone()).ok_or_else(|| lost("its machine is gone"))
    }

    pub(super) async fn start(&self, attempt: &Attempt) -> Result<(), Failure> {
        let (host, (identity, client_key)) =
            (KeyPair::new("ecdsa", &self.scratch).await?, self.identity(attempt).await?);
        let (plan, name) = (self.with_image(attempt).await?, &self.names.machine);
        let boot = Boot { machine: name, host_key: &host.private, client_key: client_key.as_deref() };
        attempt.say(&format!("starting {name}: {}", self.plan));
        self.may_exist.store(true, Ordering::Relaxed);
        let machine = self.account.launch(&plan, &self.names, &boot).await.map_err(|error| {
            self.may_exist.store(matches!(error, Error::Unanswered { .. }), Ordering::Relaxed);
            failure(&error)
        })?;
        let machine = self.machine.get_or_init(|| machine);
        let login = |address, key: &str| {
            Login::new(address, plan.user(), identity.clone(), key, self.scratch.clone())
        };
        let (address, greeting) = self.first_answer(machine, |address| login(address, &host.public)).await?;
        let login = login(address, &greeting.host_key);
        self.heart.lock().spawn(login.clone().repeat(scripts::beat(name), scripts::BEAT));
        self.account.admit_only(machine, greeting.client).await.map_err(|it| failure(&it))?;
        if matches!(plan, Plan::Ec2(_)) {
            *self.obstacle.lock() = format!("{machine} was still running its user data");
            prepare(attempt, &login, &scripts::await_boot(), &format!("the user data of {machine}")).await?;
        }
        attempt.say(&format!("{machine} is ready at {address}"));
        *self.login.lock() = Some(login);
        Ok(())
    }

    /// What we log in with, and its public key if the machine must be told of it.
    async fn identity(&self, attempt: &Attempt) -> Result<(Identity, Option<String>), Failure> {
        if let Plan::Ec2(instance) = &self.plan
            && let Some(file) = &instance.identity_file
        {
            let file = attempt.pipeline_dir().join(expand_home(file));
            file.metadata()
                .map_err(|error| refused(format!("cannot use the key {}: {error}", file.display())))?;
            return Ok((Identity::File(file), None));
        }
        KeyPair::new("ed25519", &self.scratch)
            .await
            .map(|pair| (Identity::Key(pair.private), Some(pair.public)))
    }

    /// The plan, once its `dockerfile` has been built and pushed.
    async fn with_image(&self, attempt: &Attempt) -> Result<Plan, Failure> {
        let Plan::Ecs(task @ Task { dockerfile: Some(file), .. }) = &self.plan else {
            return Ok(self.plan.clone());
        };
        let repository = self.account.repository(&self.names).await.map_err(|it| failure(&it))?;
        let file = attempt.pipeline_dir().join(expand_home(file));
        let image = crate::docker::publish(&file, repository, &attempt.transcript).await.map_err(refused)?;
        Ok(Plan::Ecs(Task { image, ..task.clone() }))
    }

    /// Until it has run our script, a machine is silent or shows another key.
    async fn first_answer(
        &self,
        machine: &Machine,
        login: impl Fn(Ipv4Addr) -> Login,
    ) -> Result<(Ipv4Addr, Greeting), Failure> {
        let (polling, script) = (Polling::new(BOOT_PATIENCE), scripts::greet(&self.names.machine));
        loop {
            let cause = match self.account.state(machine).await.map_err(|it| failure(&it))? {
                State::Unlisted | State::Starting => "it is still starting".into(),
                State::Ended(how) => return Err(lost(format!("{machine} {how}"))),
                State::Running(address) => match login(address).run(&script).await {
                    Ok((_, said)) if let Some(greeting) = Greeting::read(&said) => {
                        return Ok((address, greeting));
                    }
                    Ok((_, said)) => {
                        return Err(refused(format!("{machine} takes no commands: {}", said.trim())));
                    }
                    Err(cause) if cause.contains("Permission denied") => {
                        let advice = "`username` and `identityFile` must suit its image";
                        return Err(refused(format!("{machine} refused the login, so {advice}: {cause}")));
                    }
                    Err(cause) => cause,
                },
            };
            *self.obstacle.lock() = format!("{machine} did not answer: {cause}");
            if !polling.again().await {
                return Err(lost(self.obstacle.lock().clone()));
            }
        }
    }

    pub(super) async fn grant(&self, attempt: &Attempt, wishes: &Wishes) -> Result<(), Failure> {
        let ((machine, login), name) = (self.ready()?, &self.names.machine);
        if !wishes.install_agents.is_empty() {
            let what = format!("installing {} on {machine}", wishes.install_agents.join(" and "));
            prepare(attempt, &login, &scripts::install(&wishes.install_agents), &what).await?;
        }
        if wishes.snapshot {
            self.account.save_at_end(machine).await.map_err(|it| failure(&it))?;
            attempt.say(&format!("`snapshot` leaves the image {name}, which is billed until you delete it"));
        }
        if !wishes.terminate {
            prepare(attempt, &login, &scripts::keep(name), &format!("keeping {machine}")).await?;
            let earlier = match attempt.launch.task.target.shared() {
                Some(_) => self.account.keep(machine).await.map(|()| Vec::new()),
                None => self.account.keep_latest(machine, &self.names).await,
            };
            for id in earlier.map_err(|it| failure(&it))? {
                attempt.say(&format!("{machine} takes the place of {id}, which an earlier attempt had left"));
            }
            self.is_kept.store(true, Ordering::Relaxed);
            let group =
                machine.own_group().map(|id| format!(", and its security group {id}")).unwrap_or_default();
            attempt.say(&format!(
                "`terminate: false` leaves {machine}{group}; it is billed until you terminate it"
            ));
        }
        Ok(())
    }

    pub(super) async fn connect(&self) -> Result<remote::Machine, Failure> {
        let (connection, (_, login)) = (self.connection.lock().clone(), self.ready()?);
        connection.get(String::new(), login.connect()).await
    }

    /// What has become of the machine, if AWS says that it has ended.
    pub(super) async fn fate(&self) -> Option<String> {
        let machine = self.machine.get()?;
        let how = match self.account.state(machine).await.ok()? {
            State::Ended(how) => how,
            State::Unlisted if self.is_ready() => "has ended, and AWS no longer lists it".into(),
            _ => return None,
        };
        *self.login.lock() = None;
        self.may_exist.store(false, Ordering::Relaxed);
        Some(format!("{machine} {how}"))
    }

    /// Adds the cause that only AWS, or the machine's start, can tell.
    pub(super) async fn explain(&self, failure: &mut Failure) {
        let patience = match failure.reason {
            Reason::Timeout if !self.is_ready() => {
                failure.message = format!("{}; {}", failure.message, self.obstacle.lock());
                return;
            }
            Reason::Lost if self.is_ready() => NEWS_PATIENCE,
            // A machine that shuts down ends its processes first.
            Reason::Lost | Reason::ExitCode | Reason::AgentError => Duration::ZERO,
            _ => return,
        };
        let polling = Polling::new(patience);
        loop {
            match self.fate().await {
                Some(fate) if fate == failure.message => return,
                Some(fate) => return *failure = lost(format!("{fate}; {}", failure.message)),
                None if polling.again().await => {}
                None => return,
            }
        }
    }

    /// Returns once the bill has stopped, with a line for the log. What is free is removed afterwards.
    pub(super) async fn end(self: &Arc<Self>) -> Result<Option<String>, Error> {
        let end = async || {
            // The far side removes its files as the connection ends.
            *self.connection.lock() = Arc::default();
            let may_exist = self.may_exist.load(Ordering::Relaxed);
            if !self.account.has_written() {
                self.record.discard();
                return Ok(());
            }
            let known = self.machine.get().filter(|_| may_exist && !self.is_kept.load(Ordering::Relaxed));
            let ended = if may_exist || self.machine.get().is_some() {
                self.record.end(&self.account, may_exist, known).await
            } else {
                self.record.mark_ended();
                Ok(())
            };
            let ended = if may_exist { ended } else { Ok(()) };
            self.heart.lock().abort_all();
            let this = self.clone();
            tokio::spawn(async move { this.record.tidy(&this.account).await });
            ended
        };
        self.ended.get_or_init(end).await.clone()?;
        let verb = if self.is_kept.load(Ordering::Relaxed) { "is left running" } else { "is ended" };
        Ok(self.machine.get().map(|machine| format!("{machine} {verb}")))
    }

    /// For when no node's log is open.
    pub(super) fn end_unwatched(self: Arc<Self>) {
        tokio::spawn(async move { self.end().await.inspect_err(|error| self.record.note(error)) });
    }

    pub(super) fn unended(&self, error: &Error) -> String {
        self.record.explain(error)
    }
}

/// What the script prints goes to the node's log.
async fn prepare(attempt: &Attempt, login: &Login, script: &str, what: &str) -> Result<(), Failure> {
    let (is_done, said) =
        login.run(script).await.map_err(|cause| lost(format!("{what} broke off: {cause}")))?;
    attempt.transcript.keep(Stream::Stderr, said.as_bytes())?;
    if is_done { Ok(()) } else { Err(refused(format!("{what} failed; the node's log has its output"))) }
}
