//! Prepares a new evaluator while the old one goes on, so that new rules reach history with no pause in detection.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::{Evaluator, State};
use mountwatch_episodes::classify::Rules;
use mountwatch_store::{Result, Store};

/// Dropping it stops the work.
pub(crate) struct Renewal(oneshot::Receiver<Result<Evaluator>>);

impl Renewal {
    pub(crate) fn begin(store: Store, state: State, rules: Arc<Rules>) -> anyhow::Result<Self> {
        // In the shared pool, the old evaluator's tasks would queue behind these.
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads((crate::threads::cores() / 2).max(1))
            .stack_size(mountwatch_query::STACK_BYTES)
            .build()?;
        let ((mut sender, receiver), runtime) = (oneshot::channel(), Handle::current());
        threads.spawn(move || {
            let prepare = async move {
                let mut evaluator = Evaluator::rebuild(&store, state, rules).await?;
                evaluator.prepare(drop).await.map(|()| evaluator)
            };
            let outcome = runtime.block_on(async {
                tokio::select! { outcome = prepare => Some(outcome), () = sender.closed() => None }
            });
            if let Some(outcome) = outcome {
                sender.send(outcome).ok();
            }
        });
        Ok(Self(receiver))
    }

    pub(crate) fn take_if_done(&mut self) -> Option<Result<Evaluator>> {
        match self.0.try_recv() {
            Err(TryRecvError::Empty) => None,
            outcome => Some(outcome.unwrap_or_else(|error| Err(anyhow::Error::new(error).into()))),
        }
    }
}
