//! The checked-in header is the one that the source gives.

use std::path::Path;
use std::{env, fs};

fn generate(package: &Path) -> String {
    let mut config = cbindgen::Config::from_file(package.join("cbindgen.toml")).unwrap();
    let version = format!(
        "\n// The version of this header.\n#define STRATOS_VERSION {:?}\n#define STRATOS_VERSION_MAJOR {}\n\
         #define STRATOS_VERSION_MINOR {}\n#define STRATOS_VERSION_PATCH {}\n",
        env!("CARGO_PKG_VERSION"),
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    );
    config.after_includes.get_or_insert_default().insert_str(0, &version);
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(package.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut header);
    String::from_utf8(header).unwrap()
}

#[test]
#[ntest::timeout(120_000)]
fn the_header_is_up_to_date() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (path, header) = (package.join("include/stratos.h"), generate(package));
    if env::var_os("WRITE_HEADER").is_some() {
        fs::write(&path, &header).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == header,
        "capi/include/stratos.h is stale. Run: WRITE_HEADER=1 cargo test -p stratos-capi --test header"
    );
}
