use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

fn hash_sources(folder: &Path, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths.iter().filter(|path| path.file_stem().is_none_or(|stem| stem != "tests")) {
        if path.is_dir() { hash_sources(path, hasher)? } else { std::fs::read(path)?.hash(hasher) }
    }
    Ok(())
}

fn main() -> std::io::Result<()> {
    // Cargo notices a change to an embedded file by itself, but not a new one.
    println!("cargo::rerun-if-changed=../rules");
    println!("cargo::rerun-if-changed=src");
    // A checkpoint holds the inventory too.
    let inventory = "../diagnose/src/inventory.rs";
    println!("cargo::rerun-if-changed={inventory}");
    let mut hasher = DefaultHasher::new();
    hash_sources(Path::new("src"), &mut hasher)?;
    std::fs::read(inventory)?.hash(&mut hasher);
    println!("cargo::rustc-env=FOLD_HASH={:016x}", hasher.finish());
    Ok(())
}
