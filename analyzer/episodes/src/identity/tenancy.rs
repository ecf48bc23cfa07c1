//! Whose each pod, claim and volume is. A tenant can write an event or a claim that names anything, and a retained
//! volume can pass from one tenant to another.

use foldhash::HashMap;
use mountwatch_proto::view::{Claim, State, Volume};

use super::fact::{Fact, Provenance};
use super::objects::Life;
use crate::classify::Classification;
use crate::time::MINUTE;

/// Objects and events are dated by different clocks.
const SLACK: i64 = MINUTE;

/// The time for which a volume was one claim's. It lasts until the next one begins.
#[derive(Clone, Copy)]
pub(crate) struct Tenure<'a> {
    from: i64,
    pub(crate) namespace: &'a str,
    pub(crate) claim: &'a str,
}

#[derive(Default)]
pub(crate) struct Tenancy<'a> {
    /// Of pods and claims.
    namespaces_by_uid: HashMap<&'a str, &'a str>,
    /// By volume, oldest first.
    tenures: HashMap<&'a str, Vec<Tenure<'a>>>,
    /// By volume, the namespaces of the claims that have been bound to it. Only Kubernetes can say that one is.
    bound_in: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Tenancy<'a> {
    pub(crate) fn new(facts: &'a [Fact<'a>], volumes: &[Life<'a, Volume<'a>>], claims: &[Life<'a, Claim<'a>>]) -> Self {
        let mut tenancy = Self::default();
        for object in facts.iter().filter_map(Fact::object) {
            let is_namespaced = matches!(object.state, Some(State::Pod(_) | State::Claim(_)));
            if is_namespaced && !object.uid.is_empty() && !object.namespace.is_empty() {
                tenancy.namespaces_by_uid.insert(object.uid, object.namespace);
            }
        }
        for claim in claims.iter().filter(|claim| has_been_bound(claim) && !claim.state.volume.is_empty()) {
            tenancy.bound_in.entry(claim.state.volume).or_default().push(claim.meta.namespace);
        }
        let identified = claims.iter().filter(|it| !it.meta.uid.is_empty() && it.meta.created_micros.is_some());
        let claims_created: HashMap<_, _> = identified.map(|it| (it.meta.uid, it.created)).collect();
        for volume in volumes {
            let tenures = tenures_of(volume, &claims_created);
            if !tenures.is_empty() {
                tenancy.tenures.insert(volume.meta.name, tenures);
            }
        }
        tenancy
    }

    /// `None` if it is not known whose the volume was.
    pub(crate) fn tenure_at(&self, volume: &str, time: i64) -> Option<Tenure<'a>> {
        self.tenures.get(volume)?.iter().rfind(|tenure| tenure.from <= time).copied()
    }

    /// Whether objects show that the volume was not this namespace's.
    pub(crate) fn is_foreign(&self, volume: &str, namespace: &str, time: i64) -> bool {
        if namespace.is_empty() {
            return false;
        }
        let is_own = |owner: &str| owner.is_empty() || owner == namespace;
        if let Some(tenure) = self.tenure_at(volume, time) {
            let is_about_to_be =
                self.tenure_at(volume, time.saturating_add(SLACK)).is_some_and(|it| is_own(it.namespace));
            return !is_own(tenure.namespace) && !is_about_to_be;
        }
        let later = self.tenures.get(volume).into_iter().flatten().map(|tenure| tenure.namespace);
        let mut owners = later.chain(self.bound_in.get(volume).into_iter().flatten().copied()).peekable();
        owners.peek().is_some() && !owners.any(is_own)
    }

    /// Whether the message gives the UID of a pod or claim in another namespace than its author's.
    pub(crate) fn is_trespass(&self, classification: &Classification, provenance: &Provenance) -> bool {
        let is_elsewhere = |uid: &str| self.namespaces_by_uid.get(uid).is_some_and(|it| *it != provenance.author);
        let subject = &classification.subject;
        !provenance.author.is_empty() && (is_elsewhere(subject.pod_uid) || is_elsewhere(subject.claim_uid))
    }
}

pub(crate) fn has_been_bound(claim: &Life<Claim>) -> bool {
    claim.first(|it| ["Bound", "Lost"].contains(&it.phase)).is_some()
}

fn tenures_of<'a>(volume: &Life<'a, Volume<'a>>, claims_created: &HashMap<&str, i64>) -> Vec<Tenure<'a>> {
    let mut tenures: Vec<Tenure> = Vec::new();
    let mut seen_before = i64::MIN;
    for (seen, object, state) in volume.in_order() {
        let (namespace, claim) = (state.claim_namespace, state.claim_name);
        let is_new = tenures.last().is_none_or(|last| (last.namespace, last.claim) != (namespace, claim));
        if is_new && !claim.is_empty() {
            let claim_created = claims_created.get(state.claim_uid).copied();
            let from = match claim_created {
                // A volume that is older than its claim may have been another's before it was first seen.
                Some(created) if tenures.is_empty() && created > volume.created + SLACK => created - SLACK,
                _ if tenures.is_empty() => i64::MIN,
                // A listing does not say when the change was made, but it came after the claim.
                Some(created) if !object.watched => created.max(seen_before + 1).min(seen),
                _ => seen,
            };
            tenures.push(Tenure { from, namespace, claim });
        }
        seen_before = seen;
    }
    tenures
}
