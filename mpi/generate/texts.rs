//! What people read: the header, and the page that lists the functions.

use crate::HANDLES;
use crate::constants::Constant;
use crate::functions::{Function, Parameter};

pub fn header(constants: &[Constant], functions: &[Function]) -> String {
    let handles = HANDLES.map(|kind| format!("typedef struct MPI_ABI_{kind} *MPI_{kind};\n"));
    let conversions = HANDLES.map(|kind| {
        let (inline, name) = ("static __inline__", if kind == "Datatype" { "Type" } else { kind });
        format!(
            "{inline} MPI_Fint MPI_{name}_c2f(MPI_{kind} handle) {{ return MPI_{name}_toint(handle); }}\n\
             {inline} MPI_{kind} MPI_{name}_f2c(MPI_Fint number) {{ return MPI_{name}_fromint(number); }}\n"
        )
    });
    let constants = constants.chunk_by(|a, b| a.heading == b.heading).map(|section| {
        format!("\n/* {} */\n", section[0].heading) + &section.iter().map(definition).collect::<String>()
    });
    let functions = topics(functions).map(|topic| {
        let remark = if topic[0].implementation.is_some() { "" } else { ": not supported" };
        format!("\n/* {}{remark} */\n", topic[0].topic) + &topic.iter().map(prototypes).collect::<String>()
    });
    include_str!("../abi/mpi.h.in")
        .replace("@HANDLES@", &handles.concat())
        .replace("@CONSTANTS@", &constants.collect::<String>())
        .replace("@FUNCTIONS@", &functions.collect::<String>())
        .replace("@CONVERSIONS@", &conversions.concat())
}

fn topics(functions: &[Function]) -> impl Iterator<Item = &[Function]> {
    functions.chunk_by(|a, b| a.topic == b.topic)
}

fn definition(Constant { name, value, c_type, .. }: &Constant) -> String {
    match (*c_type, value) {
        ("int", 0..) => format!("#define {name} {value}\n"),
        ("int", _) => format!("#define {name} ({value})\n"),
        (_, 16..) => format!("#define {name} (({c_type}){value:#x})\n"),
        _ => format!("#define {name} (({c_type}){value})\n"),
    }
}

fn c_type(base: &str) -> String {
    if base.starts_with(char::is_uppercase) { format!("MPI_{base}") } else { base.into() }
}

fn prototypes(function: &Function) -> String {
    let declare = |&Parameter { is_const, base, stars, name, brackets, .. }| {
        // GCC warns of `MPI_UNWEIGHTED` in place of an array.
        let (stars, brackets) = if name.ends_with("weights") { ("*", "") } else { (stars, brackets) };
        format!("{}{} {stars}{name}{brackets}", if is_const { "const " } else { "" }, c_type(base))
    };
    let mut parameters: Vec<_> = function.parameters.iter().map(declare).collect();
    parameters.extend(function.is_variadic.then(|| "...".into()));
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let (result, name) = (c_type(function.value.unwrap_or("int")), &function.name);
    format!("{result} MPI_{name}({parameters});\n{result} PMPI_{name}({parameters});\n")
}

pub fn page(functions: &[Function]) -> String {
    let row = |topic: &[Function]| {
        let has_twin = |name: &str| topic.iter().any(|other| other.name.strip_suffix("_c") == Some(name));
        let names = topic.iter().map(|function| &function.name).filter(|name| !name.ends_with("_c"));
        let names: Vec<_> = names.map(|name| format!("`{name}{}`", if has_twin(name) { "*" } else { "" })).collect();
        format!("| {} | {} |\n", topic[0].topic, names.join(" "))
    };
    let rows = |supported| -> String {
        topics(functions).filter(|topic| topic[0].implementation.is_some() == supported).map(row).collect()
    };
    include_str!("../abi/functions.md.in").replace("@SUPPORTED@", &rows(true)).replace("@UNSUPPORTED@\n", &rows(false))
}
