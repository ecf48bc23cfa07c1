/// Why records or a checkpoint could not be taken into the state.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    /// The bytes are at fault.
    #[error(transparent)]
    Unreadable(anyhow::Error),
    /// This machine is.
    #[error(transparent)]
    TemporaryFile(anyhow::Error),
}

impl StateError {
    pub(super) fn unreadable(error: impl Into<anyhow::Error>) -> Self {
        Self::Unreadable(error.into())
    }
}
