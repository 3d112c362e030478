use std::path::Path;
use std::process::Command;

/// Compiles `source` to `output`.
pub fn compile(source: &str, output: &Path, options: &[&str]) {
    let file = output.with_extension("c");
    std::fs::write(&file, source).unwrap();
    let outcome = Command::new("cc").arg(file).args(options).arg("-o").arg(output).output().expect("this needs cc");
    let errors = String::from_utf8_lossy(&outcome.stderr);
    assert!(outcome.status.success(), "cc failed; is libfabric-dev installed?\n{errors}");
}
