//! Error codes, their classes and their strings.
//!
//! The library's own codes are their classes, since many programs compare the two. So that a string can still say what
//! happened, each thread remembers the latest error of each class.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::prelude::*;

thread_local! {
    static LATEST: RefCell<BTreeMap<c_int, String>> = const { RefCell::new(BTreeMap::new()) };
}

/// The program's own classes and codes.
static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

/// The value of the attribute `MPI_LASTUSEDCODE`: the highest class.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

struct Added {
    class: c_int,
    string: Option<Vec<u8>>,
}

pub fn remember(code: c_int, message: String) {
    // A thread that is ending has no memory left, and its strings give the class alone.
    let _ = LATEST.try_with(|latest| latest.borrow_mut().insert(code, message));
}

fn predefined_name(code: c_int) -> Option<&'static str> {
    ERROR_NAMES.iter().find(|&&(class, _)| class == code).map(|&(_, name)| name)
}

pub fn name(code: c_int) -> String {
    predefined_name(code).map_or_else(|| format!("error code {code}"), Into::into)
}

pub fn class_of(code: c_int) -> Option<c_int> {
    predefined_name(code).map(|_| code).or_else(|| Some(ADDED.lock().get(&code)?.class))
}

fn string_of(code: c_int) -> Option<Vec<u8>> {
    let Some(name) = predefined_name(code) else {
        return Some(ADDED.lock().get(&code)?.string.clone().unwrap_or_default());
    };
    let latest = LATEST.try_with(|latest| latest.borrow().get(&code).cloned()).ok().flatten();
    Some(latest.map_or_else(|| name.into(), |latest| format!("{name}: {latest}")).into())
}

pub fn describe(code: c_int) -> Option<String> {
    string_of(code).map(|string| String::from_utf8_lossy(&string).into())
}

fn unknown(code: c_int) -> Error {
    Error::new(MPI_ERR_ARG, format!("{code} is no error code"))
}

pub fn error_class(code: c_int, class: &Cell<c_int>) -> Result<()> {
    class.set(class_of(code).ok_or_else(|| unknown(code))?);
    Ok(())
}

pub fn error_string(code: c_int, string: TextOut, len: &Cell<c_int>) -> Result<()> {
    len.set(string.write(MPI_MAX_ERROR_STRING, string_of(code).ok_or_else(|| unknown(code))?)?);
    Ok(())
}

/// Changes the program's codes, and brings the attribute up to date.
fn change<R>(edit: impl FnOnce(&mut BTreeMap<c_int, Added>) -> Result<R>) -> Result<R> {
    let mut added = ADDED.lock();
    let result = edit(&mut added);
    let last_class = added.iter().rfind(|(code, added)| **code == added.class);
    LAST_USED.store(last_class.map_or(MPI_ERR_LASTCODE, |(&class, _)| class), Relaxed);
    result
}

/// Adds a code of a class, or with none a class.
fn add(class: Option<c_int>, new: &Cell<c_int>) -> Result<()> {
    change(|added| {
        let code = added.last_key_value().map_or(MPI_ERR_LASTCODE, |(&last, _)| last) + 1;
        added.insert(code, Added { class: class.unwrap_or(code), string: None });
        new.set(code);
        Ok(())
    })
}

fn find(added: &mut BTreeMap<c_int, Added>, code: c_int) -> Result<&mut Added> {
    added.get_mut(&code).ok_or_else(|| Error::new(MPI_ERR_ARG, format!("the program has not added the code {code}")))
}

pub fn add_error_class(class: &Cell<c_int>) -> Result<()> {
    add(None, class)
}

pub fn add_error_code(class: c_int, code: &Cell<c_int>) -> Result<()> {
    ensure!(class_of(class) == Some(class), MPI_ERR_ARG, "{class} is no error class");
    add(Some(class), code)
}

pub fn add_error_string(code: c_int, string: &CStr) -> Result<()> {
    let most = MPI_MAX_ERROR_STRING as usize;
    ensure!(string.count_bytes() < most, MPI_ERR_ARG, "an error string must be shorter than {most} bytes");
    change(|added| find(added, code).map(|added| added.string = Some(string.to_bytes().into())))
}

/// Whatever depends on a code or a class must have been removed first.
fn remove(code: c_int, is_class: bool) -> Result<()> {
    change(|added| {
        let Added { class, string } = find(added, code)?;
        ensure!((*class == code) == is_class, MPI_ERR_ARG, "{code} is a {}", if is_class { "code" } else { "class" });
        ensure!(string.is_none(), MPI_ERR_ARG, "{code} still has a string");
        let has_codes = added.iter().any(|(&other, added)| other != code && added.class == code);
        ensure!(!has_codes, MPI_ERR_ARG, "the class {code} still has codes");
        added.remove(&code);
        Ok(())
    })
}

pub fn remove_error_class(class: c_int) -> Result<()> {
    remove(class, true)
}

pub fn remove_error_code(code: c_int) -> Result<()> {
    remove(code, false)
}

pub fn remove_error_string(code: c_int) -> Result<()> {
    change(|added| {
        ensure!(find(added, code)?.string.take().is_some(), MPI_ERR_ARG, "the code {code} has no string");
        Ok(())
    })
}
