//! Looks for text that takes the readers more than linear time.

use std::time::Instant;

use mountwatch_tests::services::scratch;

const HEADER: &str = "E0301 09:00:00.000001 1 a.go:1] ";

/// An opening, and what is then repeated to fill the input.
const SHAPES: [(&str, &str); 16] = [
    ("", "E0301 09:00:00.000001 1 a.go:1] mount "),
    (HEADER, "volume .go:"),
    (HEADER, "\"mount\" a={"),
    ("E0301 09:00:00.000001 1 a.go:1] \"mount\" ", "a=<\n>"),
    (HEADER, "mount\n x"),
    (HEADER, "password=mount://a:"),
    ("", "x y Warning FailedMount 1m kubelet a "),
    ("", "1m 1m 1m {"),
    ("Warning FailedMount 1m kubelet a\n", "b\n"),
    ("", "Normal Scheduled 1m s Successfully assigned a/b to c\n"),
    ("", "Name: a Namespace: b Node: c Volumes: d: Type: E ("),
    ("", "MountVolume.SetUp failed for volume \""),
    ("{\"items\":[", "{\"a\":["),
    ("", "{\n\"kind\":\n"),
    ("apiVersion: v1\nitems:\n", "- - "),
    ("", "2026-03-01T09:00:00Z stderr P mount\n"),
];

pub(crate) fn scaling() {
    let path = scratch();
    let path = path.path().join("input");
    println!("| Repeated text | 50 kB, ms | 200 kB, ms | Ratio (4 is linear) |\n|---|---|---|---|");
    for (opening, repeated) in SHAPES {
        let time = |bytes: usize| {
            std::fs::write(&path, format!("{opening}{}\n", repeated.repeat(bytes / repeated.len())))
                .expect("the file can be written");
            let once = |_| {
                let began = Instant::now();
                // A refusal is as good an outcome here as a reading.
                mountwatch_collector::read(std::slice::from_ref(&path), &Default::default(), &mut |_| Ok(())).ok();
                began.elapsed().as_secs_f64() * 1000.0
            };
            (0..3).map(once).fold(f64::MAX, f64::min)
        };
        let (small, large) = (time(50_000), time(200_000));
        println!("| `{}` | {small:.1} | {large:.1} | {:.1} |", repeated.escape_debug(), large / small);
    }
}
