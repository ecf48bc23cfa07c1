//! Long work on the fold's state that goes on beside the evaluations, so that detection never pauses for it.

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use mountwatch_store::Result;

/// Dropping it stops the work.
pub(super) struct Background<T> {
    outcome: oneshot::Receiver<Result<T>>,
    done: CancellationToken,
}

impl<T: Send + 'static> Background<T> {
    pub(super) fn begin(work: impl AsyncFnOnce() -> Result<T> + Send + 'static) -> anyhow::Result<Self> {
        // In the shared pool, an evaluation's tasks would queue behind these.
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads((crate::threads::cores() / 2).max(1))
            .stack_size(mountwatch_query::STACK_BYTES)
            .build()?;
        let ((mut sender, receiver), runtime) = (oneshot::channel(), Handle::current());
        let done = CancellationToken::new();
        let done_when_dropped = done.clone().drop_guard();
        threads.spawn(move || {
            let outcome = runtime.block_on(async {
                tokio::select! { outcome = work() => Some(outcome), () = sender.closed() => None }
            });
            if let Some(outcome) = outcome {
                sender.send(outcome).ok();
            }
            drop(done_when_dropped);
        });
        Ok(Self { outcome: receiver, done })
    }

    pub(super) fn is_done(&self) -> bool {
        self.done.is_cancelled()
    }

    pub(super) async fn until_done(&self) {
        self.done.cancelled().await;
    }

    /// Waits for it.
    pub(super) async fn outcome(self) -> Result<T> {
        self.outcome.await.map_err(anyhow::Error::new)?
    }
}
