//! Reconciles one object after each change and after each fault, until it is deleted.

use std::sync::Arc;
use std::time::Duration;

use agentflow_crds::{Reason, Resource, Status};
use agentflow_hub::RunId;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::reconcile::Reconciler;
use crate::{Controller, Launcher, Store};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A deleted object is let go after this long, whatever could not be cleaned up.
const DELETION_PATIENCE: Duration = Duration::from_secs(15);

pub(crate) async fn attend<S: Store, L: Launcher>(
    shared: Arc<Controller<S, L>>,
    mut objects: watch::Receiver<Arc<Resource>>,
    deleted_units: mpsc::UnboundedReceiver<(RunId, String)>,
) {
    let mut reconciler = Reconciler::new(shared.clone(), objects.clone(), deleted_units);
    let courier = crate::posting::Courier::open(shared.clone(), objects.clone(), &reconciler.status).await;
    let mut fault = None;
    let overdue = async {
        _ = objects.wait_for(|object| object.meta().deletion_timestamp.is_some()).await;
        sleep(DELETION_PATIENCE).await;
    };
    let life = async {
        tokio::select! {
            biased;
            () = reconcile_until_deleted(&mut reconciler, &mut fault) => true,
            () = overdue => false,
        }
    };
    let cleaned_up = courier.work_during(std::pin::pin!(life)).await;
    let cause = fault.unwrap_or_else(|| "it took too long".into());
    let leftovers =
        (!cleaned_up).then(|| format!("files or workers of the run {} are left: {cause}", reconciler.latest));
    while let Err(error) = shared.store.release(&reconciler.object, leftovers.as_deref()).await {
        tracing::warn!(object = %reconciler.object.key(), "cannot finish the deletion: {error:#}");
        sleep(LONGEST_PAUSE).await;
    }
}

async fn reconcile_until_deleted<S: Store, L: Launcher>(
    this: &mut Reconciler<S, L>,
    fault: &mut Option<String>,
) {
    let mut pause = FIRST_PAUSE;
    loop {
        this.look().await;
        *fault = this.reconcile().await.err().map(|error| format!("{error:#}"));
        if let Some(message) = fault {
            tracing::warn!(object = %this.object.key(), "{message}");
            this.shared.runs.forget(&this.latest);
            let (reason, message) = (Some(Reason::StorageFailed), Some(message.clone()));
            this.status.set(&this.object, Status { reason, message, ..this.status.current() });
            _ = timeout(pause, this.objects.changed()).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        } else if this.is_deleted() {
            return;
        } else if this.objects.changed().await.is_ok() {
            pause = FIRST_PAUSE;
        } else {
            // The controller is being dropped, and this task with it.
            std::future::pending::<()>().await;
        }
    }
}
