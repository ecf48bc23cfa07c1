//! The earliest time at which each of a few states was seen.

use serde::{Deserialize, Serialize};

/// Sorted by state. Every node has some, mostly with one entry, for which a `BTreeMap` would take ten times the room.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FirstSeen<State>(Vec<(State, i64)>);

impl<State> Default for FirstSeen<State> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<State: Ord> FirstSeen<State> {
    pub(super) fn add(&mut self, state: State, time: i64) {
        match self.0.binary_search_by(|(known, _)| known.cmp(&state)) {
            Ok(at) => self.0[at].1 = time.min(self.0[at].1),
            Err(at) => self.0.insert(at, (state, time)),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(State, i64)> {
        self.0.iter()
    }

    /// Each must stay equal to what it was.
    pub(super) fn states_mut(&mut self) -> impl Iterator<Item = &mut State> {
        self.0.iter_mut().map(|(state, _)| state)
    }

    pub(super) fn retain(&mut self, is_kept: impl FnMut(&(State, i64)) -> bool) {
        self.0.retain(is_kept);
    }
}
