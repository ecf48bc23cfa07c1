//! Which CSI driver a plugin's pod runs, and in which version.

/// Drivers whose socket is in a folder of another name.
const SOCKET_FOLDERS: [(&str, &str); 5] = [
    ("csi-hostpath", "hostpath.csi.k8s.io"),
    ("csi-nfsplugin", "nfs.csi.k8s.io"),
    ("csi-secrets-store", "secrets-store.csi.k8s.io"),
    ("lvm-localpv", "local.csi.openebs.io"),
    ("zfs-localpv", "zfs.csi.openebs.io"),
];

pub fn driver_named(name_or_folder: &str) -> &str {
    SOCKET_FOLDERS.iter().find(|(folder, _)| *folder == name_or_folder).map_or(name_or_folder, |(_, driver)| driver)
}

fn split_image(image: &str) -> (&str, Option<&str>, &str) {
    let (tagged, digest) = image.split_once('@').unwrap_or((image, ""));
    let name = tagged.rsplit('/').next().unwrap_or(tagged);
    name.split_once(':').map_or((name, None, digest), |(name, tag)| (name, Some(tag), digest))
}

/// The tag, else the digest.
pub fn version_of(image: &str) -> &str {
    let (_, tag, digest) = split_image(image);
    tag.unwrap_or(digest)
}

/// What the images of one driver's controller and node plugin have in common. An image that is known only by its
/// digest may share its name with every other driver's, as on OpenShift.
pub fn family_of(image: &str) -> &str {
    match split_image(image) {
        (_, None, digest) if !digest.is_empty() => digest,
        (name, ..) => name,
    }
}
