//! Runs the built binaries as a user would.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use crate::sim::{Simulation, cluster_name};

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in a workspace")
}

/// A binary of the same build as the running test or benchmark.
pub fn binary(name: &str) -> PathBuf {
    let own = std::env::current_exe().expect("a process has a path");
    let found = own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; run tests/run, or cargo build --workspace"))
}

pub fn mountwatch(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(binary("mountwatch"));
    command.args(arguments);
    command
}

pub fn collector(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(binary("mountwatch-collector"));
    command.args(arguments);
    command
}

pub trait Run {
    /// Runs to the end with this standard input.
    fn fed(&mut self, input: impl AsRef<[u8]>) -> Output;

    /// The standard output of a run that must succeed.
    fn text_for(&mut self, input: impl AsRef<[u8]>) -> String {
        let output = self.fed(input);
        assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).expect("the output is UTF-8")
    }

    fn text(&mut self) -> String {
        self.text_for("")
    }

    fn json(&mut self) -> Value {
        serde_json::from_str(&self.text()).expect("the output is JSON")
    }
}

impl Run for Command {
    fn fed(&mut self, input: impl AsRef<[u8]>) -> Output {
        let spawned = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let (mut stdin, input) = (child.stdin.take().expect("it is piped"), input.as_ref().to_vec());
        // A command may exit without reading it all.
        std::thread::spawn(move || stdin.write_all(&input).ok());
        child.wait_with_output().expect("the child was spawned")
    }
}

/// The rows of a query; `source` is the flags that name the input or store.
pub fn sql(query: &str, source: &[&str]) -> Vec<Value> {
    serde_json::from_value(mountwatch(["sql", query, "--format", "json"]).args(source).json())
        .expect("rows are an array")
}

pub fn findings(source: &[&str]) -> Vec<Value> {
    serde_json::from_value(mountwatch(["report", "--format", "json"]).args(source).json()["findings"].take())
        .expect("findings are an array")
}

/// Makes a store of the records, with no episodes derived yet.
pub fn import_simulation(simulation: &Simulation, store: &Path) {
    let folder = crate::services::scratch();
    simulation.write(folder.path()).expect("the files can be written");
    for cluster in (0..simulation.clusters()).map(cluster_name) {
        let mut import = mountwatch(["import", "--records-only", "--cluster", &cluster, "--store", text_of(store)]);
        import.arg(folder.path().join(&cluster)).text();
    }
}

pub fn text_of(path: &Path) -> &str {
    path.to_str().expect("test paths are UTF-8")
}
