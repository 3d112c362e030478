//! Keys in files, as programs write them and as people save them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use ntest::timeout;
use stratos::{Error, Key};

const DIGITS: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

fn unused(name: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_file(&path);
    path
}

#[test]
#[timeout(60_000)]
fn a_saved_key_is_private_reads_back_and_is_never_overwritten() {
    let (path, key) = (unused("saved.key"), Key::random().unwrap());
    key.save(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0);
    assert!(Key::random().unwrap().save(&path).unwrap_err().to_string().contains("saved.key"));
    assert_eq!(Key::load(&path).unwrap().to_bytes(), key.to_bytes());
}

#[test]
#[timeout(60_000)]
fn case_white_space_and_a_byte_order_mark_do_not_matter() {
    let (path, (front, back)) = (unused("typed.key"), DIGITS.split_at(60));
    let marked = format!("\u{feff}{DIGITS}\r\n");
    for text in [DIGITS.into(), DIGITS.to_uppercase(), marked, format!("\n {front}\n{back}\u{a0}\t\n\n")] {
        fs::write(&path, &text).unwrap();
        assert_eq!(Key::load(&path).unwrap().to_bytes(), std::array::from_fn(|i| i as u8 % 16 * 0x11), "{text:?}");
    }
}

#[test]
#[timeout(60_000)]
fn anything_else_is_an_error_that_names_the_cause_and_shows_no_digit() {
    let (path, wide) = (unused("wrong.key"), DIGITS.encode_utf16().flat_map(u16::to_le_bytes).collect());
    let cases: [(Vec<u8>, _); 6] = [
        (Vec::new(), "has 0 digits"),
        (DIGITS[1..].into(), "has 63 digits"),
        (DIGITS.repeat(2).into(), "has 128 digits"),
        (format!("key={DIGITS}").into(), "besides digits"),
        (wide, "UTF-8"),
        (vec![0xff; 32], "UTF-8"),
    ];
    for (bytes, cause) in cases {
        fs::write(&path, bytes).unwrap();
        let Err(Error::Invalid { message, .. }) = Key::load(&path) else { panic!("not refused: {cause}") };
        assert!(message.contains("wrong.key") && message.contains(cause) && !message.contains("aabb"), "{message}");
    }
    assert!(Key::load("/dev/zero").unwrap_err().to_string().contains("longer than 4096 bytes"));
    assert!(Key::load(unused("absent.key")).unwrap_err().to_string().contains("No such file"));
}
