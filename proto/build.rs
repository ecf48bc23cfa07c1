use std::collections::BTreeSet;
use std::path::Path;

use protox::prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=mountwatch");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_file("mountwatch/v1/record.proto")?;
    // Ordered maps encode alike every time, which content-derived ids depend on.
    prost_build::Config::new().btree_map(["."]).compile_fds(compiler.file_descriptor_set())?;
    // Maps of one name have one view.
    let views: BTreeSet<_> = compiler.descriptor_pool().all_messages().map(|message| view(&message)).collect();
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("views.rs"), String::from_iter(views))?)
}

/// The calls of the macros in `src/view.rs` that make a message's view.
fn view(message: &MessageDescriptor) -> String {
    if message.fields().len() == 0 {
        return String::new();
    }
    let plain = message.fields().filter(|it| it.containing_oneof().is_none_or(|oneof| oneof.is_synthetic()));
    let mut fields: String =
        plain.map(|it| format!("{} => {}: {},", it.number(), it.name(), field_type(&it))).collect();
    let mut enums = String::new();
    for oneof in message.oneofs().filter(|it| !it.is_synthetic()) {
        let numbers: Vec<_> = oneof.fields().map(|it| it.number().to_string()).collect();
        fields += &format!("{} => {}: Option<{}<'a>>,", numbers.join("|"), oneof.name(), camel_case(oneof.name()));
        enums += &variants(&oneof);
    }
    format!("message! {{ {} {fields} }}\n{enums}", message.name())
}

fn variants(oneof: &OneofDescriptor) -> String {
    let variant = |it: FieldDescriptor| format!("{} => {}({}),", it.number(), camel_case(it.name()), value_type(&it));
    format!("oneof! {{ {} {} }}\n", camel_case(oneof.name()), oneof.fields().map(variant).collect::<String>())
}

fn field_type(field: &FieldDescriptor) -> String {
    match value_type(field) {
        value if field.is_list() || field.is_map() => format!("Vec<{value}>"),
        value if field.supports_presence() => format!("Option<{value}>"),
        value => value,
    }
}

fn value_type(field: &FieldDescriptor) -> String {
    let plain = match field.kind() {
        // One broken record must not cost the others in its envelope.
        Kind::Message(message) if message.name() == "Record" => "&'a [u8]",
        Kind::Message(message) if message.fields().len() == 0 => "Empty",
        Kind::Message(message) => return format!("{}<'a>", message.name()),
        Kind::String => "&'a str",
        Kind::Bytes => "&'a [u8]",
        _ if field.is_list() => panic!("views cannot read a list of numbers, as {} is", field.full_name()),
        Kind::Bool => "bool",
        Kind::Int32 => "i32",
        Kind::Int64 => "i64",
        Kind::Uint32 => "u32",
        Kind::Uint64 => "u64",
        other => panic!("views cannot read a {other:?}, as {} is", field.full_name()),
    };
    plain.to_owned()
}

fn camel_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}
