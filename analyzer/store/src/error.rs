//! What can go wrong with a store, sorted by what mends it.

use mountwatch_episodes::StateError;
use mountwatch_proto::view::Malformed;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Trying again will not help.
    #[error(transparent)]
    Unusable(#[from] Unusable),
    /// It may pass, as when the store is out of reach.
    #[error(transparent)]
    Failed(anyhow::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("{0}")]
    Damaged(String),
    /// `file` is from the store's root. An entry has a `version`, and a summary of entries has none.
    #[error("{file} is damaged or missing")]
    DamagedLog { file: String, version: Option<u64> },
    /// It is whole, and time or an upgrade has left it behind.
    #[error("{0}")]
    Outdated(&'static str),
}

impl Unusable {
    /// What users should hear of, once it is mended.
    pub fn damage(&self) -> Option<String> {
        match self {
            Self::Damaged(_) | Self::DamagedLog { .. } => Some(self.to_string()),
            Self::Outdated(_) => None,
        }
    }
}

impl StoreError {
    pub(super) fn damaged(file: impl std::fmt::Display) -> Self {
        Unusable::Damaged(format!("{file} is damaged")).into()
    }

    /// For a file that must exist.
    pub(super) fn of_reading(url: impl std::fmt::Display, error: object_store::Error) -> Self {
        match error {
            object_store::Error::NotFound { path, .. } => Unusable::Damaged(format!("{path} is missing")).into(),
            other => Self::Failed(anyhow::Error::new(other).context(format!("cannot read {url}"))),
        }
    }
}

impl From<anyhow::Error> for StoreError {
    fn from(error: anyhow::Error) -> Self {
        debug_assert!(!matches!(error.downcast_ref(), Some(Self::Unusable(_))), "it has lost its type: {error}");
        Self::Failed(error)
    }
}

impl From<Malformed> for StoreError {
    fn from(_: Malformed) -> Self {
        Self::damaged("a record")
    }
}

impl From<StateError> for StoreError {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Unreadable(_) => Self::damaged("a record"),
            StateError::TemporaryFile(error) => Self::Failed(error),
        }
    }
}

macro_rules! may_pass {
    ($($error:ty),*) => {$(
        impl From<$error> for StoreError {
            fn from(error: $error) -> Self {
                Self::Failed(error.into())
            }
        }
    )*};
}

may_pass!(
    arrow::error::ArrowError,
    deltalake_core::DeltaTableError,
    object_store::Error,
    serde_json::Error,
    std::io::Error,
    url::ParseError
);
