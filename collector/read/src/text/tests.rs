//! Fuzzing of the text readers: no input may panic, and work may not grow faster than the input.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;
use crate::clock::Basis;

/// Pieces of every format, which random joining and cutting turns into near misses of them all.
const PIECES: [&str; 44] = [
    "\n",
    "\n",
    "\n",
    " ",
    "\t",
    "é",
    "“",
    "\\",
    "\"",
    "{",
    "}",
    "[",
    "]",
    "\r",
    "\u{1b}[31m",
    "99999999999999999999",
    "E0301 09:00:00.000001     812 a.go:1] ",
    "I1341 99:00:00.000001 1 b.go:2] ",
    "Mar  1 09:00:00 host kubelet[1]: ",
    "2026-03-01T09:00:00Z stderr P ",
    "2026-03-01T09:00:00Z stderr F ",
    "{\"log\":\"",
    "{\"ts\":1e300,\"msg\":\"mount\"}",
    "time=\"x\" msg=\"",
    "\"Error syncing pod\" err=<\n",
    " pod=\"a/b\" v={",
    "No retries permitted until 9999-12-31 23:59:59 -2500 X",
    "MountVolume.SetUp failed for volume ",
    "Name: a Namespace: b ",
    "Node: n/1 Start Time: Sun, 01 Mar 2026 09:00:00 +0000 ",
    "Volumes: d: Type: CSI ",
    "Events:\n  Type Reason Age From Message\n",
    "Warning FailedMount ",
    "65535y65535y ",
    "4m (x3 over 9d) ",
    "{kubelet n} ",
    "pod/a ",
    "1 a.18f46f5822aeba2b",
    "NAME STATUS VOLUME\n",
    "NAMESPACE NAME CAPACITY\n",
    "a Bound b 1Gi ",
    "apiVersion: v1\nitems:\n- ",
    "{\"kind\":\"Pod\",\"metadata\":{",
    "\"items\": [",
];

fn read_all(text: &[u8]) -> Found {
    let mut all = Found::default();
    let mut deliver = |found: &mut Found| {
        all.drafts.append(&mut found.drafts);
        all.problems.append(&mut found.problems);
        Ok(())
    };
    read(text, LogReader::default(), true, &mut deliver).unwrap();
    all
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 4000, ..Default::default() })]

    #[test]
    fn no_text_panics_or_yields_more_than_it_holds(pieces in prop::collection::vec((0..PIECES.len(), 0..150usize), 0..40)) {
        let text: Vec<u8> = pieces.iter().flat_map(|&(piece, keep)| PIECES[piece].bytes().take(keep.max(1))).collect();
        let shipped: usize = read_all(&text).drafts.iter().map(|draft| prost::Message::encoded_len(&draft.record)).sum();
        prop_assert!(shipped <= 20 * text.len());
    }

    /// Only items that are indented with spaces are taken whole.
    #[test]
    fn a_damaged_list_gives_the_same_item_by_item_as_line_by_line(edits in prop::collection::vec((any::<Index>(), 0..4u8), 0..3)) {
        let list = serde_json::json!({"kind": "List", "items": [claim("a"), claim("b"), claim("c")]});
        let mut lines: Vec<_> = serde_json::to_string_pretty(&list).unwrap().lines().map(str::to_owned).collect();
        for (index, edit) in edits {
            let at = index.index(lines.len());
            match edit {
                0 => drop(lines.remove(at)),
                1 => lines.insert(at, lines[at].clone()),
                2 => lines[at] = lines[at].trim_start().to_owned(),
                _ => lines.insert(at, "        E0301 09:00:00.000001 1 a.go:1] mount failed".to_owned()),
            }
        }
        let with_tabs = |line: &String| "\t".repeat(line.len() - line.trim_start().len()) + line.trim_start();
        let outcome = |lines: Vec<String>| {
            let found = read_all((lines.join("\n") + "\n").as_bytes());
            // A message's further lines keep their indentation.
            let objects = found.drafts.iter().map(|it| (it.basis == Basis::Exact).then(|| it.record.clone()));
            (Vec::from_iter(objects), found.problems)
        };
        prop_assert_eq!(outcome(lines.iter().map(with_tabs).collect()), outcome(lines));
    }
}

fn claim(name: &str) -> serde_json::Value {
    let metadata = serde_json::json!({"name": name, "uid": name, "creationTimestamp": "2026-03-01T09:00:00Z", "labels": {"{": "["}});
    let spec = serde_json::json!({"accessModes": ["ReadWriteOnce"], "resources": {}, "storageClassName": "fast"});
    serde_json::json!({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
}

#[test]
fn yaml_as_people_write_it_gives_the_same_as_json() {
    let record = |text: &str| read_all(text.as_bytes()).drafts.remove(0).record;
    let metadata = "metadata: {name: a, uid: a, creationTimestamp: 2026-03-01T09:00:00Z}\n\t\n  \t# a note\n";
    let anchors = "any: &any {accessModes: [ReadWriteOnce]}\nfast: &fast {<<: *any, storageClassName: fast}\n";
    let merged = format!("kind: PersistentVolumeClaim\n{anchors}{metadata}spec:\n  <<: *fast\n");
    assert_eq!(record(&merged), record(&claim("a").to_string()));

    let item = format!("kind: PersistentVolumeClaim\n{metadata}").replace('\n', "\n    ");
    let spec = "spec: {accessModes: [ReadWriteOnce], storageClassName: fast}";
    for dash in ["  - ", "  -\n    "] {
        let list = format!("apiVersion: v1\nitems:\n{dash}{item}{spec}\n{dash}{item}{spec}\n");
        let records: Vec<_> = read_all(list.as_bytes()).drafts.into_iter().map(|it| it.record).collect();
        assert_eq!(records, [record(&merged), record(&merged)], "{dash:?}");
    }

    let class = |word: &str| record(&format!("kind: StorageClass\n{metadata}allowVolumeExpansion: {word}\n"));
    assert_eq!([class("yes"), class("Off")], [class("true"), class("false")]);
    assert_ne!(class("true"), class("false"));
}

#[test]
fn a_no_break_space_in_an_objects_message_is_a_space() {
    let record = |message: &str| {
        let event = serde_json::json!({
            "kind": "Event", "metadata": {"creationTimestamp": "2026-03-01T09:00:00Z"}, "reason": "FailedMount", "message": message,
        });
        read_all(event.to_string().as_bytes()).drafts.remove(0).record
    };
    assert_eq!(record("for\u{a0}volume"), record("for volume"));
}

#[test]
fn yaml_that_nests_or_repeats_without_measure_is_refused() {
    let level = |depth: usize| format!("  a{}: &a{0} [{}]\n", depth + 1, vec![format!("*a{depth}"); 9].join(", "));
    let repeated =
        "spec:\n  a0: &a0 x\n".to_owned() + &(0..20).map(level).collect::<String>() + "  volumes: [{a: *a20}]\n";
    for body in [repeated, format!("spec: {}{}\n", "[".repeat(100_000), "]".repeat(100_000))] {
        assert_eq!(read_all(format!("kind: Pod\n{body}").as_bytes()).problems.len(), 1);
    }
}

#[test]
fn a_line_past_the_limit_is_reported_and_the_rest_is_read() {
    let text = format!("{}\nE0301 09:00:00.000001 1 a.go:1] mount failed\n", "x".repeat(3 * MAX_LINE_BYTES));
    let found = read_all(text.as_bytes());
    assert_eq!((found.problems, found.drafts.len()), (vec![(1, "line longer than 1 MiB".to_owned())], 1));
}

#[test]
fn deep_nesting_is_refused_without_recursion() {
    let text = format!(
        "{{\"kind\":\"Pod\",\"spec\":{{\"volumes\":[{{\"a\":{}{}}}]}}}}\n",
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    assert_eq!(read_all(text.as_bytes()).problems.len(), 1);
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_are_reported() {
    let problems = |end: &str| read_all(["Name: a", "Namespace: b", ""].join(end).as_bytes()).problems;
    assert!(matches!(&problems("\r")[..], [(1, problem)] if problem.contains("carriage return")));
    assert_eq!([problems("\n"), problems("\r\n")], [[], []]);
}
