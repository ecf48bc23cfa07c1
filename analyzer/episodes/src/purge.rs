//! Which records are a cluster's or a namespace's, so that they can be deleted.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use mountwatch_proto::Envelope;
use mountwatch_proto::view::{Body, Malformed, Object, Record, State};
use prost::Message;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::classify::{Arena, Rules, Subject};

/// A request to delete what the store has of one cluster, or of one of its namespaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Purge {
    pub cluster: String,
    pub namespace: Option<String>,
    /// It tells a repeated request from one that is under way, and may have missed newer records.
    requested_at: i64,
}

impl Purge {
    pub fn new(cluster: String, namespace: Option<String>) -> Result<Self> {
        ensure!(!cluster.is_empty() && !cluster.contains('*'), "give a cluster's whole name, with no *");
        let is_label =
            |name: &str| !name.is_empty() && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        ensure!(namespace.as_deref().is_none_or(is_label), "a namespace's name has only small letters, digits and -");
        Ok(Self { cluster, namespace, requested_at: crate::time::now() })
    }

    /// With no namespace, whether it takes all of that cluster.
    pub fn covers(&self, cluster: &str, namespace: Option<&str>) -> bool {
        self.cluster == cluster && (self.namespace.is_none() || self.namespace.as_deref() == namespace)
    }

    pub fn has_same_target(&self, other: &Self) -> bool {
        (&self.cluster, &self.namespace) == (&other.cluster, &other.namespace)
    }

    /// Finds its namespace where a text names it as one. The bare word may be anything, such as a folder in a path.
    pub fn mention(&self) -> Option<Regex> {
        let name = regex::escape(self.namespace.as_ref()?);
        let forms = [
            format!(r"(?:^|[^\w./-]){name}/\w"),
            format!(r"\w_{name}(?:\(|_[0-9a-f]{{8}}-)"),
            format!(r#"(?:(?i:namespaces?)[\\=:/"' ]+|-n ){name}(?:[^\w-]|$)"#),
        ];
        Some(Regex::new(&forms.join("|")).expect("the name is escaped"))
    }
}

impl std::fmt::Display for Purge {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(formatter, "namespace {namespace:?} of cluster {:?}", self.cluster),
            None => write!(formatter, "cluster {:?}", self.cluster),
        }
    }
}

/// What a record says of whose it is.
#[derive(Default)]
struct Ownership<'r> {
    /// Empty if it does not say. A forged event lies in one namespace and is about another.
    namespaces: [&'r str; 2],
    /// Names that mean one thing in all the cluster: UIDs, volumes, handles and attachments.
    names: Vec<&'r str>,
    /// Its pod's and its claim's, which another namespace may have too.
    local_names: [&'r str; 2],
    /// Where to seek the namespace, if the record is about no pod.
    texts: Vec<&'r str>,
}

impl<'r> Ownership<'r> {
    fn of(record: &Record<'r>, rules: &Rules, arena: &'r Arena) -> Self {
        match &record.body {
            Some(Body::Object(object)) => Self::of_object(object),
            Some(Body::Event(event)) => {
                let subject = rules.read_event(event, arena).classification.subject;
                let object = event.object.clone().unwrap_or_default();
                let mut ownership = Self::of_subject(&subject, vec![event.message]);
                if !object.namespace.is_empty() {
                    ownership.namespaces = [event.namespace, object.namespace];
                } else if object.kind == "VolumeAttachment" || object.kind == "PersistentVolume" {
                    ownership.names.push(object.name);
                }
                ownership
            }
            Some(Body::Log(log)) => {
                let texts = log.attributes.iter().map(|it| it.value).chain([log.message]).collect();
                let mut ownership = Self::of_subject(&rules.read_log(log, arena).classification.subject, texts);
                ownership.namespaces[1] =
                    log.attributes.iter().find(|it| it.key == "namespace").map_or("", |it| it.value);
                ownership
            }
            Some(Body::Carried(carried)) => {
                let names = carried.subject.clone().unwrap_or_default();
                Self::of_subject(&Subject::of_carried(&names), vec![carried.message])
            }
            Some(Body::FileListing(listing)) => Self { namespaces: [listing.namespace, ""], ..Self::default() },
            // One that was set aside for its date.
            Some(Body::Rejected(rejected)) => {
                Record::decode(rejected.payload).map(|inner| Self::of(&inner, rules, arena)).unwrap_or_default()
            }
            _ => Self::default(),
        }
    }

    fn of_object(object: &Object<'r>) -> Self {
        let (namespace, mut names) = match &object.state {
            Some(State::Volume(volume)) => (volume.claim_namespace, vec![object.name, volume.handle]),
            Some(State::Attachment(attachment)) => ("", vec![object.name, attachment.volume]),
            Some(State::Claim(claim)) => (object.namespace, vec![claim.volume]),
            Some(State::Pod(pod)) => (object.namespace, pod.volumes.iter().map(|it| it.handle).collect()),
            _ => (object.namespace, Vec::new()),
        };
        if !object.namespace.is_empty() {
            names.push(object.uid);
        }
        let local_names = match &object.state {
            Some(State::Pod(_)) => [object.name, ""],
            Some(State::Claim(_)) => ["", object.name],
            _ => ["", ""],
        };
        Self { namespaces: [namespace, ""], names, local_names, texts: Vec::new() }
    }

    fn of_subject(subject: &Subject<'r>, texts: Vec<&'r str>) -> Self {
        let mut names = vec![subject.pod_uid, subject.claim_uid, subject.handle, subject.attachment];
        // Beside a pod, it may be that pod's own word for it, such as `data`.
        if !subject.names_pod() || subject.volume.starts_with("pvc-") {
            names.push(subject.volume);
        }
        let texts = if subject.names_pod() { Vec::new() } else { texts };
        Self { namespaces: [subject.namespace, ""], names, local_names: [subject.pod, subject.claim], texts }
    }

    fn names(&self) -> impl Iterator<Item = u64> {
        self.names.iter().filter(|name| !name.is_empty()).map(hash)
    }

    fn local_names(&self) -> impl Iterator<Item = u64> {
        self.local_names.iter().enumerate().filter(|(_, name)| !name.is_empty()).map(hash)
    }
}

fn hash(name: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(name)
}

/// Tells the records that one purge takes. For a namespace it must first learn from all of its cluster's, since many
/// name only a UID or a volume.
pub struct Sieve<'a> {
    purge: &'a Purge,
    rules: &'a Rules,
    mention: Option<Regex>,
    /// The names that the namespace has used, and those that others have.
    own: HashSet<u64>,
    others: HashSet<u64>,
    /// Each attachment with its volume.
    attachments: HashSet<(u64, u64)>,
}

impl<'a> Sieve<'a> {
    pub fn new(purge: &'a Purge, rules: &'a Rules) -> Self {
        let (own, others, attachments) = Default::default();
        Self { purge, rules, mention: purge.mention(), own, others, attachments }
    }

    pub fn learn(&mut self, cluster: &str, encoded: &[u8]) -> Result<(), Malformed> {
        let Some(namespace) = self.purge.namespace.as_deref().filter(|_| cluster == self.purge.cluster) else {
            return Ok(());
        };
        let (record, arena) = (Record::decode(encoded)?, Arena::new());
        if let Some(Body::Object(Object { name, state: Some(State::Attachment(attachment)), .. })) = &record.body {
            self.attachments.insert((hash(name), hash(attachment.volume)));
        }
        let ownership = Ownership::of(&record, self.rules, &arena);
        let names = ownership.names().chain(ownership.local_names());
        match ownership.namespaces {
            ["", ""] => {}
            namespaces if namespaces.contains(&namespace) => self.own.extend(names),
            _ => self.others.extend(names),
        }
        Ok(())
    }

    /// A volume that has passed between namespaces keeps the records that do not say whose it was.
    pub fn finish_learning(&mut self) {
        self.own.retain(|name| !self.others.contains(name));
        let attached = self.attachments.iter().filter(|(_, volume)| self.own.contains(volume));
        let attachments: Vec<_> = attached.map(|(attachment, _)| *attachment).collect();
        self.own.extend(attachments);
    }

    pub fn takes(&self, cluster: &str, encoded: &[u8]) -> Result<bool, Malformed> {
        if cluster.is_empty() {
            return self.takes_undecodable(encoded);
        }
        if cluster != self.purge.cluster {
            return Ok(false);
        }
        let Some(namespace) = self.purge.namespace.as_deref() else { return Ok(true) };
        let (record, arena) = (Record::decode(encoded)?, Arena::new());
        let ownership = Ownership::of(&record, self.rules, &arena);
        Ok(if ownership.namespaces != ["", ""] {
            ownership.namespaces.contains(&namespace)
        } else if ownership.names().any(|name| self.own.contains(&name)) {
            true
        } else if ownership.names().any(|name| self.others.contains(&name)) {
            false
        } else {
            ownership.local_names().any(|name| self.own.contains(&name))
                || ownership.texts.iter().any(|text| self.is_mentioned_in(text))
        })
    }

    fn is_mentioned_in(&self, text: &str) -> bool {
        static UID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}").expect("it is a valid literal"));
        self.mention.as_ref().is_some_and(|it| it.is_match(text))
            || UID.find_iter(text).any(|uid| self.own.contains(&hash(uid.as_str())))
    }

    /// A message that did not decode is filed under no cluster, and only its bytes can tell.
    fn takes_undecodable(&self, encoded: &[u8]) -> Result<bool, Malformed> {
        let Some(Body::Rejected(rejected)) = Record::decode(encoded)?.body else { return Ok(false) };
        let has = |bytes: &[u8]| memchr::memmem::find(rejected.payload, bytes).is_some();
        // With its tag and length, so that `prod` is not found in `prod-eu`.
        let envelope = Envelope { cluster: self.purge.cluster.clone(), records: Vec::new() }.encode_to_vec();
        Ok(has(&envelope) && self.purge.namespace.iter().all(|name| has(name.as_bytes())))
    }
}

#[cfg(test)]
mod tests {
    use mountwatch_proto::{self as proto, object::State, record::Body};

    use super::*;

    const POD: &str = "0d5e8a52-77c1-4f0b-9c55-3f1a6e2b9d40";

    fn object(namespace: &str, name: &str, uid: &str, state: State) -> Body {
        let (namespace, name, uid) = (namespace.to_owned(), name.to_owned(), uid.to_owned());
        Body::Object(proto::Object { namespace, name, uid, state: Some(state), ..Default::default() })
    }

    fn volume(name: &str, namespace: &str) -> Body {
        let state = proto::Volume { claim_namespace: namespace.to_owned(), ..Default::default() };
        object("", name, "", State::Volume(state))
    }

    fn attachment(name: &str, volume: &str) -> Body {
        object("", name, "", State::Attachment(proto::Attachment { volume: volume.to_owned(), ..Default::default() }))
    }

    fn line(message: &str) -> Body {
        Body::Log(proto::LogLine { message: message.to_owned(), ..Default::default() })
    }

    #[test]
    fn a_namespace_takes_what_only_it_has_used_and_nothing_that_merely_has_its_word() {
        let early = proto::Record::new(i64::MAX, line("Failed to sync dev/web-0"));
        let records = [
            (true, object("dev", "web-0", POD, State::Pod(Default::default()))),
            (true, volume("own", "dev")),
            (true, attachment("csi-1", "own")),
            (true, volume("passed-on", "dev")),
            (false, volume("passed-on", "shop")),
            (false, attachment("csi-2", "passed-on")),
            (true, line(&format!("Cleaned up orphaned pod volumes dir {POD}"))),
            (true, line("Skipping web-0_dev(1234)")),
            (true, crate::Arrival::at(0).set_aside(&early).body.unwrap()),
            (false, line("mount /dev/sdb failed, and so did my-dev/web-0 in namespace dev-2")),
            (false, line("cannot reach nas:/export/k8s_dev_data")),
            (true, object("", "web-0", "", State::Pod(Default::default()))),
            (false, object("", "web-0", "", State::Claim(Default::default()))),
            (false, object("", "dev", "", State::Node(Default::default()))),
        ];
        let encoded = records.map(|(is_taken, body)| (is_taken, proto::Record::new(1, body).encode_to_vec()));
        let (purge, rules) = (Purge::new("eu".into(), Some("dev".into())).unwrap(), Rules::load(&[]).unwrap());
        let mut sieve = Sieve::new(&purge, &rules);
        encoded.iter().for_each(|(_, record)| sieve.learn("eu", record).unwrap());
        sieve.finish_learning();
        for (index, (is_taken, record)) in encoded.iter().enumerate() {
            assert_eq!(sieve.takes("eu", record).unwrap(), *is_taken, "record {index}");
            assert!(!sieve.takes("us", record).unwrap());
        }
    }
}
