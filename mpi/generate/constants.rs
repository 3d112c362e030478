//! The table of constants.

use crate::{lines, section};

pub struct Constant {
    pub name: String,
    pub value: i64,
    pub c_type: &'static str,
    pub heading: &'static str,
}

pub fn read(table: &'static str) -> Vec<Constant> {
    let (mut constants, mut current, mut value) = (Vec::new(), ("", ""), 0);
    for line in lines(table) {
        if let Some(section) = section(line) {
            current = section;
            continue;
        }
        for word in line.split_whitespace() {
            let (name, given) = word.split_once('=').map_or((word, None), |(name, given)| (name, Some(given)));
            value = given.map_or(value + 1, |given| {
                let number = given.strip_prefix("0x").map_or_else(|| given.parse(), |hex| i64::from_str_radix(hex, 16));
                number.unwrap_or_else(|error| panic!("{word}: {error}"))
            });
            constants.push(Constant { name: format!("MPI_{name}"), value, c_type: current.0, heading: current.1 });
        }
    }
    constants
}

/// Handles and pointers become plain numbers. Two lists give names to the numbers of error classes and of datatypes.
pub fn in_rust(constants: &[Constant]) -> String {
    let mut text = String::new();
    for Constant { name, value, c_type, .. } in constants {
        let rust_type = match *c_type {
            "int" => "c_int",
            "MPI_Offset" => "i64",
            _ => "usize",
        };
        text += &format!("pub const {name}: {rust_type} = {value};\n");
    }
    for (list, rust_type, heading) in
        [("ERROR_NAMES", "c_int", "Error classes"), ("DATATYPE_NAMES", "usize", "Datatypes")]
    {
        let names = constants.iter().filter(|constant| constant.heading == heading);
        let entries: String = names.map(|Constant { name, .. }| format!("({name}, \"{name}\"), ")).collect();
        text += &format!("pub const {list}: &[({rust_type}, &str)] = &[{entries}];\n");
    }
    text
}
