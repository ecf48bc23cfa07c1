//! Times the readers, and looks for text that takes them more than linear time: `cargo bench --package mountwatch-read`.

use std::path::Path;
use std::time::Instant;

use mountwatch_simulator::Fleet;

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

/// The best of three runs. A refusal is as good an outcome here as a reading.
fn milliseconds(path: &Path) -> f64 {
    let once = |_| {
        let began = Instant::now();
        mountwatch_read::read(&[path.to_owned()], &Default::default(), &mut |_| Ok(())).ok();
        began.elapsed().as_secs_f64() * 1000.0
    };
    (0..3).map(once).fold(f64::MAX, f64::min)
}

fn main() -> std::io::Result<()> {
    let folder = tempfile::tempdir()?;
    Fleet { nodes: 1000, hours: 12.0, ..Fleet::new(1) }.simulate().write(folder.path())?;
    for name in ["watch.json", "kubelet.log"] {
        let path = folder.path().join(mountwatch_simulator::cluster_name(0)).join(name);
        println!("{name}: {:.0} MB/s", path.metadata()?.len() as f64 / 1000.0 / milliseconds(&path));
    }
    let path = folder.path().join("input");
    println!("\n| Repeated text | 50 kB, ms | 200 kB, ms | Ratio (4 is linear) |\n|---|---|---|---|");
    for (opening, repeated) in SHAPES {
        let time = |bytes: usize| {
            std::fs::write(&path, format!("{opening}{}\n", repeated.repeat(bytes / repeated.len())))
                .map(|()| milliseconds(&path))
        };
        let (small, large) = (time(50_000)?, time(200_000)?);
        println!("| `{}` | {small:.1} | {large:.1} | {:.1} |", repeated.escape_debug(), large / small);
    }
    Ok(())
}
