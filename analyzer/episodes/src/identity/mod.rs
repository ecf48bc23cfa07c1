//! Works out which pods, claims, volumes and nodes the facts are about, and what is known of each over time.

pub(crate) mod fact;
mod first_seen;
pub(crate) mod health;
pub(crate) mod hosts;
pub(crate) mod index;
pub(crate) mod listings;
pub(crate) mod message;
pub(crate) mod names;
pub(crate) mod namesakes;
pub(crate) mod objects;
pub(crate) mod pod_life;
pub(crate) mod pods;
pub(crate) mod tenancy;
pub(crate) mod topology;

use self::namesakes::Namesakes;
use self::topology::Topology;

/// What a group's episodes depend on besides its own facts.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a str,
    pub(crate) topology: &'a Topology,
    pub(crate) namesakes: &'a Namesakes,
    /// The time up to which the cluster has been heard from.
    pub(crate) watermark: i64,
}
