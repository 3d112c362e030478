//! The table of functions, with each line's twins and forms written out.

use regex_lite::Regex;

use crate::{lines, section};

#[derive(Clone)]
pub struct Function {
    /// With no `MPI_` before it.
    pub name: String,
    pub topic: &'static str,
    pub parameters: Vec<Parameter>,
    pub is_variadic: bool,
    /// Its type, if the function gives a value and no error code.
    pub value: Option<&'static str>,
    /// The path of the Rust function, if it is supported.
    pub implementation: Option<String>,
    pub form: Option<Form>,
    /// The path of the Rust function that is tried first.
    pub shortcut: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Form {
    Blocking,
    Started,
    Persistent,
}

#[derive(Clone, Copy, Default)]
pub struct Parameter {
    pub is_out: bool,
    pub is_const: bool,
    pub base: &'static str,
    pub stars: &'static str,
    pub name: &'static str,
    pub is_optional: bool,
    pub brackets: &'static str,
}

/// Of `a|b`, the first, or for a twin the second. Of a plain `a`, that.
fn side(choice: &str, twin: bool) -> &str {
    choice.split_once('|').map_or(choice, |(first, second)| if twin { second } else { first })
}

pub fn read(table: &'static str) -> Vec<Function> {
    let function = Regex::new(r"^(\w+)\((.*?)(, \.\.\.)?\)(?: -> (\w+))?( \+forms)?(?: = (\S+))?( \+small)?$").unwrap();
    let parameter = Regex::new(r"^(out )?(const )?([\w|-]+) (\**)(\w+)(\?)?((?:\[\d*\])*)$").unwrap();
    let (mut functions, mut current) = (Vec::new(), ("", ""));
    for line in lines(table) {
        if let Some(section) = section(line) {
            current = section;
            continue;
        }
        let found = function.captures(line).unwrap_or_else(|| panic!("not a function: {line}"));
        let part = |index| found.get(index).map(|part| part.as_str());
        let parameters = part(2).unwrap().split_terminator(", ").map(|text| {
            let found = parameter.captures(text).unwrap_or_else(|| panic!("not a parameter: {text}"));
            let [_, out, constant, base, stars, name, optional, brackets] =
                std::array::from_fn(|index| found.get(index).map_or("", |part| part.as_str()));
            let [is_out, is_const, is_optional] = [out, constant, optional].map(|mark| !mark.is_empty());
            Parameter { is_out, is_const, base, stars, name, is_optional, brackets }
        });
        let (parameters, (module, topic)) = (parameters.collect::<Vec<_>>(), current);
        let path = part(6).map_or_else(|| found[1].to_lowercase(), str::to_owned);
        let has_twin = parameters.iter().any(|parameter| parameter.base.contains('|'));
        let forms = [Form::Blocking, Form::Started, Form::Persistent].map(Some);
        for &form in if part(5).is_some() { &forms[..] } else { &[None] } {
            for twin in [false, true].into_iter().filter(|&twin| has_twin || !twin) {
                let chosen = parameters.iter().map(|&each| Parameter { base: side(each.base, twin), ..each });
                functions.push(Function {
                    name: name_of(&found[1], form) + if twin { "_c" } else { "" },
                    topic,
                    parameters: chosen.filter(|each| each.base != "-").chain(extras_of(form)).collect(),
                    is_variadic: part(3).is_some(),
                    value: part(4),
                    implementation: (module != "-").then(|| format!("{module}::{}", side(&path, twin))),
                    form,
                    shortcut: part(7).map(|_| format!("p2p::small::{path}")),
                });
            }
        }
    }
    functions
}

fn name_of(name: &str, form: Option<Form>) -> String {
    match form {
        None | Some(Form::Blocking) => name.into(),
        Some(Form::Started) => format!("I{}", name.to_lowercase()),
        Some(Form::Persistent) => format!("{name}_init"),
    }
}

/// The parameters that a form adds at the end.
pub fn extras_of(form: Option<Form>) -> Vec<Parameter> {
    let info = Parameter { base: "Info", name: "info", ..Parameter::default() };
    let request = Parameter { base: "Request", stars: "*", name: "request", ..Parameter::default() };
    match form {
        None | Some(Form::Blocking) => vec![],
        Some(Form::Started) => vec![request],
        Some(Form::Persistent) => vec![info, request],
    }
}
