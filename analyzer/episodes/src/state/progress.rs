//! Whether a cluster's rows follow its records.

use crate::identity::names::Mention;

#[derive(Default)]
pub(super) enum Progress {
    /// Some rows may be missing, as they are after a restart.
    #[default]
    Incomplete,
    /// All rows were current at this watermark, and so many archives have been recalled from since.
    Folded { watermark: i64, recalls: usize },
    /// Its groups and archives are with [another thread](super::lending). Its rows and watermark stand still.
    Lent { held: Vec<HeldFact> },
}

/// It is added once the groups are back.
pub(super) struct HeldFact {
    pub(super) mentions: Vec<Mention>,
    pub(super) time: i64,
    pub(super) packed: Vec<u8>,
}
