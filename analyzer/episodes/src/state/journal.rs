//! What has been added to the large parts of a cluster's state since it was last saved.

use std::borrow::Cow;

use anyhow::Result;
use mountwatch_diagnose::Version;
use serde::{Deserialize, Serialize};

use super::packing::{at_once, pack};
use super::parts::GroupId;
use crate::identity::names::Mention;

/// Made again in the same order, changes give the same groups under the same ids.
#[derive(Serialize, Deserialize)]
pub(super) enum Change<'a> {
    Fact {
        mentions: Cow<'a, [Mention]>,
        time: i64,
        #[serde(serialize_with = "at_once")]
        packed: &'a [u8],
    },
    /// Rows of a group have settled, or were retracted.
    Folded {
        group: GroupId,
        newest: i64,
        #[serde(serialize_with = "at_once")]
        packed: &'a [u8],
    },
    Inventoried(Cow<'a, Version>),
    /// An encoded node, CSINode or driver's pod.
    Topology {
        time: i64,
        #[serde(serialize_with = "at_once")]
        object: &'a [u8],
    },
}

#[derive(Default)]
pub(super) enum Journal {
    /// The cluster has never been saved, or has since changed in a way that no [`Change`] tells.
    #[default]
    Abandoned,
    Kept(Vec<u8>),
}

impl Journal {
    pub(super) fn begin() -> Self {
        Self::Kept(Vec::new())
    }

    pub(super) fn abandon(&mut self) {
        *self = Self::Abandoned;
    }

    pub(super) fn record(&mut self, change: &Change) {
        if let Self::Kept(bytes) = self
            && pack(change, bytes).is_err()
        {
            self.abandon();
        }
    }

    pub(super) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Abandoned => None,
            Self::Kept(bytes) => Some(bytes),
        }
    }
}

pub(super) fn for_each_change(mut bytes: &[u8], mut take: impl FnMut(Change) -> Result<()>) -> Result<()> {
    while !bytes.is_empty() {
        let (change, rest) = postcard::take_from_bytes(bytes)?;
        take(change)?;
        bytes = rest;
    }
    Ok(())
}
