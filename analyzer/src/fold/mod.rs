//! Folds records into episodes. The result is a function of the set of records: their order, their
//! batching and any repeats change nothing.
//!
//! Records are classified ([`intake`]), and facts that share a name form a group ([`groups`]). Each
//! group is folded by itself: its objects and aliases are resolved ([`cast`]), its messages are counted
//! ([`placing`]) and cut into runs ([`runs`]), and each run becomes an episode ([`episode`]). Last,
//! episodes are linked to what blocks them ([`chain`], [`holder`]).

mod cast;
mod cause;
mod chain;
mod cluster;
mod coverage;
mod episode;
mod fact;
mod groups;
mod handover;
mod health;
mod holder;
mod intake;
mod ledger;
mod message;
mod mounts;
mod names;
mod namesakes;
mod objects;
mod observation;
mod packing;
mod placing;
mod pods;
mod repeats;
mod rows;
mod runs;
mod tables;
mod timeline;
mod timeouts;
mod topology;

pub(crate) use self::coverage::Coverage;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::rows::{RowId, Rows};
pub(crate) use self::tables::{Table, Tabular};

use self::cast::Cast;
use self::fact::Fact;
use self::namesakes::Namesakes;
use self::topology::Topology;

/// What a group's episodes depend on besides its own facts.
#[derive(Clone, Copy)]
struct Context<'a> {
    cluster: &'a str,
    topology: &'a Topology,
    namesakes: &'a Namesakes,
    /// The time up to which the cluster has been heard from.
    watermark: i64,
}

#[derive(Default)]
struct Folded {
    rows: Rows,
    /// The watermark at which a row would change with no new fact.
    wake_at: Option<i64>,
    has_open_episodes: bool,
    /// The latest time in any episode.
    last_end: i64,
    /// The nodes whose present health bears on the rows.
    nodes: Vec<u64>,
}

fn fold(mut facts: Vec<&Fact>, context: Context) -> Folded {
    facts.sort_unstable_by(|one, other| {
        one.time.cmp(&other.time).then_with(|| one.precedence().cmp(&other.precedence()))
    });
    facts.dedup_by_key(|fact| (fact.time, fact.id));
    let cast = Cast::new(&facts, context);
    let mut placed = placing::place(&facts, &cast);
    let mut runs = runs::cut(&placed, &cast);
    mounts::add_from_pods(&mut runs, &placed, &cast);
    timeouts::join(&mut runs, &placed, &cast);
    let mut folded = Folded::default();
    folded.rows.volumes = cast.volume_rows(context.cluster);
    episode::write(&runs, &placed, &cast, &mut folded);
    chain::link(&runs, &cast, &mut folded.rows.episodes);
    holder::judge(&runs, &placed, &cast, &mut folded);
    folded.rows.observations = observation::rows(&runs, &folded.rows.episodes, &mut placed, &cast, context.cluster);
    folded.last_end = folded
        .rows
        .episodes
        .iter()
        .map(|episode| episode.ended_at.unwrap_or(episode.last_seen_at))
        .max()
        .unwrap_or(i64::MIN);
    folded
}

#[cfg(test)]
mod tests;
