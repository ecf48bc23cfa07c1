fn main() {
    // Cargo notices a change to an embedded file by itself, but not a new one.
    println!("cargo::rerun-if-changed=web");
}
