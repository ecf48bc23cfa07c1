//! Gives each open episode the latest state of the objects that it is about, for `mountwatch_diagnose`.

use foldhash::HashMap;
use mountwatch_diagnose::{Case, Known, Storage};
use mountwatch_proto::view::{Claim, Object};

use super::timeline::Run;
use crate::classify::Operation::Schedule;
use crate::identity::fact::{Content, Fact};
use crate::identity::index::ObjectIndex;
use crate::identity::objects::Life;
use crate::identity::pod_life::PodLife;
use crate::rows::{Episode, OpenCase};

/// Decodes each pod once, however many of its volumes fail.
struct Decoder<'a> {
    records: HashMap<*const Object<'a>, &'a [u8]>,
    pods: HashMap<*const Object<'a>, Option<Known<mountwatch_proto::Pod>>>,
}

impl<'a> Decoder<'a> {
    fn new(facts: &'a [Fact<'a>]) -> Self {
        let of_fact = |fact: &'a Fact<'a>| match &*fact.content {
            Content::Object(object, record) => Some((std::ptr::from_ref(object), *record)),
            Content::Message(..) => None,
        };
        Self { records: facts.iter().filter_map(of_fact).collect(), pods: HashMap::default() }
    }

    /// Empty if the object is gone.
    fn record<T>(&self, life: Option<&Life<'a, T>>) -> &'a [u8] {
        life.filter(|it| it.gone.is_none()).map_or(&[], |it| self.records[&std::ptr::from_ref(it.meta)])
    }

    fn pod(&mut self, pod: &PodLife<'a>) -> Option<Known<mountwatch_proto::Pod>> {
        let meta = std::ptr::from_ref(pod.meta.filter(|_| !pod.is_deleted)?);
        self.pods.entry(meta).or_insert_with(|| Known::decode(self.records[&meta])).clone()
    }

    fn storage(&mut self, claim: &Life<'a, Claim<'a>>, objects: &ObjectIndex<'a>) -> Option<Storage> {
        Some(Storage {
            claim: Known::decode(self.record(Some(claim)))?,
            volume: Known::decode(self.record(objects.volume(claim.state.volume))),
            users: objects.users_of_claim(claim).filter_map(|(_, pod)| self.pod(pod)).collect(),
        })
    }
}

/// `episodes` are those of `runs`.
pub(super) fn of<'a>(
    facts: &'a [Fact<'a>],
    runs: &[Run<'a>],
    episodes: &[Episode],
    objects: &ObjectIndex<'a>,
) -> Vec<OpenCase> {
    let mut decoder = None;
    let open = runs.iter().zip(episodes).filter(|(_, episode)| episode.is_alive());
    open.map(|(run, episode)| open_case(run, episode, objects, decoder.get_or_insert_with(|| Decoder::new(facts))))
        .collect()
}

fn open_case<'a>(run: &Run<'a>, episode: &Episode, objects: &ObjectIndex<'a>, decoder: &mut Decoder<'a>) -> OpenCase {
    let pod = objects.pod(run.pods.first().copied());
    let names: Vec<_> = match pod.filter(|_| run.key.operation == Schedule) {
        Some(pod) => pod.volumes().iter().map(|entry| entry.claim).collect(),
        None => vec![&episode.claim],
    };
    let claims = names.into_iter().filter_map(|name| objects.claims_named(&episode.namespace, name).next_back());
    let on_node =
        objects.attachments_of(run.key.volume).map(|(_, life)| life).rfind(|life| life.state.node == episode.node);
    let case = Case {
        operation: episode.operation,
        cause: episode.cause.to_string(),
        message: episode.message.clone(),
        namespace: episode.namespace.to_string(),
        node: episode.node.to_string(),
        driver: episode.driver.to_string(),
        held_by: episode.held_by.to_string(),
        holder_state: episode.holder_state,
        pod: pod.and_then(|pod| decoder.pod(pod)),
        storage: claims.filter_map(|claim| decoder.storage(claim, objects)).collect(),
        attachment: Known::decode(decoder.record(on_node)),
    };
    OpenCase { episode: episode.id.clone(), started_at: episode.started_at, case }
}
