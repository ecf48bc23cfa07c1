fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=mountwatch");
    let files = protox::compile(["mountwatch/v1/record.proto"], ["."])?;
    // Ordered maps encode alike every time, which content-derived ids depend on.
    prost_build::Config::new().btree_map(["."]).compile_fds(files)?;
    Ok(())
}
