use prost::Message;
use serde_json::Value;

use super::*;

fn read(rules: &Rules, reason: &str, message: &str) -> Classification<'static> {
    let record = mountwatch_read::read_message(message, Some(reason)).unwrap_or_default();
    rules.read_record(record.encode_to_vec().leak(), Box::leak(Box::default()))
}

#[test]
fn model_labelled_messages_get_their_cause_code_and_advice() {
    let rules = Rules::load(&[]).unwrap();
    let of_remedies = rules::REMEDIES.files().filter(|file| file.path().extension().unwrap() == "jsonl");
    let files =
        of_remedies.map(|file| file.contents_utf8().unwrap()).chain([include_str!("../../../rules/cases.jsonl")]);
    let cases: Vec<Value> = files.flat_map(str::lines).map(|line| serde_json::from_str(line).unwrap()).collect();
    let wrong = cases.iter().filter_map(|case| {
        let message = case["message"].as_str().unwrap();
        let classification = read(&rules, case["reason"].as_str().unwrap(), message);
        let code = classification.diagnosis.as_ref().map(|it| it.error_code);
        let driver = classification.subject.driver;
        let advice = classification
            .cause()
            .and_then(|cause| Some(rules.remedy(cause, classification.operation?.word(), driver, message)?.check));
        let is_right = classification.cause() == case["cause"].as_str()
            && case["error_code"].as_str().is_none_or(|it| Some(it) == code)
            && case["advice"]
                .as_str()
                .is_none_or(|word| advice.unwrap_or("").to_lowercase().contains(&word.to_lowercase()));
        (!is_right).then(|| format!("{case}\n  got {:?}, {code:?}, {advice:?}", classification.cause()))
    });
    assert_eq!(wrong.collect::<Vec<_>>().join("\n"), "");
    for cause in rules.causes() {
        assert!(cases.iter().any(|case| case["cause"] == cause.id), "no case for {}", cause.id);
    }
}

#[test]
fn a_remedy_goes_by_the_driver_and_names_no_cause() {
    let of = |text: &str| Rules::of(vec![("ours.toml".to_owned(), text.to_owned())]);
    let by_driver = "cause = 'deadline_exceeded'\ndrivers = ['acme']\ncheck = 'Call Acme.'";
    let by_text = "cause = 'capacity_exhausted'\nany = ['array a7']\ncheck = 'Grow it.'";
    let rules = of(&format!("[[remedy]]\n{by_driver}\n[[remedy]]\n{by_text}")).unwrap();
    let is_acmes =
        |(driver, text)| rules.remedy("deadline_exceeded", "mount", driver, text).unwrap().check == "Call Acme.";
    let cases = [("csi.acme.example", "late"), ("", "/plugins/acme is late"), ("other.example", "acme"), ("", "late")];
    assert_eq!(cases.map(is_acmes), [true, true, false, false]);
    let message = r#"MountVolume.SetUp failed for volume "data" : array a7 is odd"#;
    assert_eq!(read(&rules, "FailedMount", message).cause(), Some("unknown"));
    assert!(of(&format!("[[rule]]\nany = ['late']\n{by_driver}")).is_err());
    assert!(of("[[rule]]\ncause = 'deadline_exceeded'").is_err());
}

#[test]
fn a_name_is_not_a_cause() {
    let message = r#"MountVolume.SetUp failed for volume "permission denied" : something new"#;
    assert_eq!(read(&Rules::load(&[]).unwrap(), "FailedMount", message).cause(), Some("unknown"));
}

#[test]
fn one_failure_has_one_signature_whatever_its_ids_paths_and_option_order() {
    let rules = Rules::load(&[]).unwrap();
    let signature = |volume: &str, options: &str, status: u32| {
        let message = format!(
            "MountVolume.SetUp failed for volume \"{volume}\" : mount failed: exit status {status}\nMounting arguments: -o {options}\n\
             Output: array 10.0.0.{} rejected /var/lib/{volume}/x for \"{volume}\"",
            volume.len()
        );
        read(&rules, "FailedMount", &message).diagnosis.unwrap().signature
    };
    assert_eq!(signature("logs", "ro,hard", 32), signature("uploads", "hard,ro", 32));
    assert_ne!(signature("logs", "ro,hard", 32), signature("logs", "ro,hard", 1));
}

#[test]
fn a_retry_line_gives_its_backoff_and_names() {
    let uid = "0d5e8a52-77c1-4f0b-9c55-3f1a6e2b9d40";
    let line = format!(
        r#"E0301 09:00:00.000001 77 nestedpendingoperations.go:267] Operation for "\"kubernetes.io/csi/d.example^h-1\"" failed. No retries permitted until 2026-03-01 09:02:02 +0000 UTC m=+1 (durationBeforeRetry 2m2s). Error: "MountVolume.MountDevice failed for volume \"pv-1\" (UniqueName: \"kubernetes.io/csi/d.example^h-1\") pod \"web-0\" (UID: \"{uid}\") : no space left on device""#
    );
    let classification = read(&Rules::load(&[]).unwrap(), "", &line);
    let Subject { pod, pod_uid, volume, handle, driver, .. } = classification.subject;
    assert_eq!([pod, pod_uid, volume, handle, driver], ["web-0", uid, "pv-1", "h-1", "d.example"]);
    assert_eq!(
        (classification.backoff_micros, classification.cause()),
        (Some(122_000_000), Some("capacity_exhausted"))
    );
}

#[test]
fn failures_of_other_things_are_unrelated() {
    let rules = Rules::load(&[]).unwrap();
    for (reason, message) in [
        ("Failed", "Failed to pull image \"csi-driver:1\": no space left on device"),
        ("FailedScheduling", "0/3 nodes are available: 3 node(s) had disk pressure."),
        ("", "Failed to watch *v1.CSIDriver: connection refused"),
    ] {
        assert_eq!(read(&rules, reason, message).outcome, Outcome::Unrelated, "{message}");
    }
}
