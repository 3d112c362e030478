//! The exported functions. Each turns its pointers into the types of `boundary`, and calls its implementation.

use crate::HANDLES;
use crate::functions::{Form, Function, Parameter, extras_of};

/// The Rust type of one value of a C type.
fn value_type(base: &str) -> String {
    match base {
        "int" => "c_int".into(),
        "Aint" => "isize".into(),
        "Count" | "Offset" => "i64".into(),
        "double" => "f64".into(),
        "Status" => "Status".into(),
        handle if HANDLES.contains(&handle) => format!("Handle<{handle}>"),
        other => panic!("no supported function has a {other}"),
    }
}

/// The type in which a parameter arrives, and the expression that the implementation gets for it.
fn convert(&Parameter { is_out, is_const, base, stars, name, is_optional, brackets }: &Parameter) -> (String, String) {
    let checked = |function: &str| format!("pointers::{function}({name}, \"{name}\")?");
    let array = |element: &str| (format!("*const Cell<{element}>"), format!("Array::new({name}, \"{name}\")"));
    match (base, stars, brackets) {
        ("void", "*", "") if is_out => ("*const Cell<Memory>".into(), checked("required")),
        ("void", "*", "") | ("char", "***", "") => ("Memory".into(), name.into()),
        ("char", "*", "") if is_const => ("*const c_char".into(), checked("text")),
        ("char", "*", "") => ("*mut c_char".into(), format!("TextOut::new({name}, \"{name}\")")),
        ("char", "*", "[]") => array("OptionalText"),
        ("int", "", "[][3]") => array("[c_int; 3]"),
        (_, "", "[]") => array(&value_type(base)),
        (callback, "*", "") if callback.contains("_function") => {
            (format!("Option<callbacks::{callback}>"), name.into())
        }
        (_, "*", "") if is_optional => (format!("*const Cell<{}>", value_type(base)), format!("{name}.as_ref()")),
        (_, "*", "") => (format!("*const Cell<{}>", value_type(base)), checked("required")),
        _ => (value_type(base), name.into()),
    }
}

/// The parameter whose error handler gets the function's errors.
fn target(function: &Function) -> Option<&Parameter> {
    let by_value = |base| function.parameters.iter().find(|each| each.base == base && each.stars.is_empty());
    by_value("Comm").or_else(|| by_value("Errhandler"))
}

/// The parameters' types, and the call of the Rust function at `path`.
fn call_of(function: &Function, path: Option<&String>) -> (Vec<String>, String) {
    let Some(path) = path else {
        // Of the arguments only the target is looked at, and each takes one register or one word of the stack.
        let is_target = |each: &Parameter| target(function).is_some_and(|target| target.name == each.name);
        let types =
            function.parameters.iter().map(|each| if is_target(each) { value_type(each.base) } else { "usize".into() });
        return (types.collect(), format!("Err(Error::unsupported({:?}))", function.topic));
    };
    let (types, mut arguments): (Vec<_>, Vec<_>) = function.parameters.iter().map(convert).unzip();
    let extras = arguments.split_off(arguments.len() - extras_of(function.form).len()).join(", ");
    arguments.extend(function.form.map(|form| match form {
        Form::Blocking => "Form::Blocking".into(),
        Form::Started => format!("Form::Started({extras})"),
        Form::Persistent => format!("Form::Persistent({extras})"),
    }));
    (types, format!("crate::{path}({})", arguments.join(", ")))
}

/// `MPI_x` and `PMPI_x` both jump to one private function, so that a tool that replaces the first sees only the program's calls.
pub fn export(function: &Function) -> String {
    let (name, (types, call)) = (&function.name, call_of(function, function.implementation.as_ref()));
    let target = match target(function) {
        _ if name.starts_with("T_") => "Target::Caller".into(),
        Some(Parameter { base, name, .. }) => format!("Target::{base}({name})"),
        None => "Target::Default".into(),
    };
    let (result, mut body) = match function.value {
        Some(value) => (value_type(value), call),
        None => ("c_int".into(), format!("enter(\"MPI_{name}\", {target}, #[inline(always)] move || {call})")),
    };
    let names: Vec<_> = function.parameters.iter().map(|each| each.name).collect();
    let typed: Vec<_> = names.iter().zip(&types).map(|(name, rust_type)| format!("{name}: {rust_type}")).collect();
    let (signature, names) = (format!("({}) -> {result}", typed.join(", ")), names.join(", "));
    if function.shortcut.is_some() {
        let (types, (_, shortcut)) = (types.join(", "), call_of(function, function.shortcut.as_ref()));
        // A null pointer is for the full function to report.
        let shortcut = shortcut.replace('?', ".ok()?");
        let in_full = format!("#[inline(never)] unsafe fn in_full(&({names}): &({types})) -> c_int {{ {body} }}");
        body = format!("{in_full} enter_small(\"MPI_{name}\", ({names}), move || {shortcut}, |all| in_full(all))");
    }
    let mut text = format!("#[inline(never)]\nunsafe extern \"C\" fn {name}{signature} {{ {body} }}\n");
    for prefix in ["MPI_", "PMPI_"] {
        text +=
            &format!("#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {prefix}{name}{signature} {{ {name}({names}) }}\n");
    }
    text
}
