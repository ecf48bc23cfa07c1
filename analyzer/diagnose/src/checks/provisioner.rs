//! A class names a CSI driver that nothing in the cluster knows of.

use super::Outcome;
use crate::wording::{is_misspelling, listed};
use crate::{Case, Kind, Present};

pub(super) fn check(case: &Case, present: &Present) -> Option<Outcome> {
    let claim = &case.unbound().filter(|_| case.operation == "provision" && case.is_unanswered())?.claim;
    if let Some(kind) = [Kind::StorageClass, Kind::CsiDriver].into_iter().find(|&kind| !present.is_listed(kind)) {
        return Some(Outcome::Unchecked(kind));
    }
    let (class, drivers) = (present.class(&claim.storage_class)?, present.drivers());
    // A built-in provisioner's claims go to the driver that has taken it over.
    let wanted = if claim.provisioner.is_empty() { &class.provisioner } else { &claim.provisioner };
    if drivers.contains(wanted) {
        return Some(Outcome::RuledOut);
    }
    let summary = format!(
        "StorageClass {} needs the provisioner {wanted}, and no CSIDriver, node or plugin has that name.",
        class.name()
    );
    let fix = match drivers.iter().find(|driver| is_misspelling(wanted, driver)) {
        Some(driver) => {
            format!("Make the class anew with the provisioner {driver}, and then the claim, which has no data yet.")
        }
        None if drivers.is_empty() && wanted.contains("csi") => "Install that driver.".to_owned(),
        None if wanted.contains("csi") => format!(
            "Install that driver, or use a class of one that is there: {}.",
            listed(drivers.iter().map(String::as_str))
        ),
        // Other provisioners are plain Deployments, of which no object tells.
        None => return None,
    };
    Outcome::proved(class.reference(), summary, fix)?.by_absence(present)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Case;
    use crate::fixtures::*;

    #[test]
    fn a_csi_name_that_nothing_has_is_blamed_and_another_kind_of_provisioner_is_not() {
        let case = Case {
            operation: "provision",
            cause: "driver_unavailable".into(),
            ..binding(&pending_claim(Some("fast")))
        };
        let cluster =
            |provisioner| [class("fast", provisioner, "Immediate"), object("CSIDriver", DRIVER, json!({}), json!({}))];
        blames(
            &case,
            &cluster("disk.cis.example"),
            "StorageClass/fast",
            &["disk.cis.example", "with the provisioner disk.csi.example"],
        );
        blames(&case, &cluster("files.csi.other"), "StorageClass/fast", &["Install"]);
        blames_nothing(&case, &cluster("example.com/local-path"));
        blames_nothing(&case, &cluster(DRIVER));
    }
}
