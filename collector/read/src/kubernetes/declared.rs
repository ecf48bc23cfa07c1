//! What a manifest that no API server has seen declares.

use mountwatch_proto::{Kind, Object};

use super::Manifest;
use super::manifest::Metadata;

impl Manifest {
    pub(crate) fn is_declaration(&self) -> bool {
        self.kind.is_some() && self.object.is_none() && self.involved_object.is_none() && self.newest_time().is_none()
    }

    /// Its own object, and those of its templates. Each of these has the start that its instances' names share, which
    /// ends in a hyphen as no real name does.
    pub(crate) fn into_declared(mut self) -> Vec<Object> {
        let (kind, mut declared) = (self.kind(), Vec::new());
        let Some(Metadata { name: Some(name), namespace, .. }) = &self.metadata else { return declared };
        let instance = |prefix: String, spec| {
            let metadata = Metadata { name: Some(prefix), namespace: namespace.clone(), ..Metadata::default() };
            Self { metadata: Some(metadata), spec, ..Self::default() }
        };
        if let Some(spec) = self.spec.as_mut().filter(|_| kind != Some(Kind::DaemonSet)) {
            if let Some(pod) = spec.template.take().and_then(|template| template.spec) {
                declared.extend(instance(format!("{name}-"), Some(pod)).into_object(Kind::Pod));
            }
            for claim in spec.volume_claim_templates.take().into_iter().flatten() {
                let template = claim.metadata.and_then(|it| it.name).unwrap_or_default();
                declared.extend(instance(format!("{template}-{name}-"), claim.spec).into_object(Kind::Claim));
            }
        }
        declared.extend(kind.and_then(|kind| self.into_object(kind)));
        declared
    }
}
