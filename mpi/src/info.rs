//! Info objects.

use std::os::unix::ffi::OsStringExt;

use parking_lot::Mutex;
use stratos::Session;

use crate::boundary::number::index_below;
use crate::boundary::pointers::OptionalText;
use crate::local::host_name;
use crate::prelude::*;

/// Keys and their values, in the order in which they were first set.
#[derive(Default)]
pub struct Info(Mutex<Vec<(Vec<u8>, Vec<u8>)>>);

object!(Info, "info object", MPI_INFO_NULL, MPI_ERR_INFO);

impl Info {
    fn value(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.0.lock().iter().find(|(other, _)| other == key).map(|(_, value)| value.clone())
    }

    /// A hint's value, without the spaces around it.
    pub fn text(&self, key: &str) -> Option<String> {
        self.value(key.as_bytes()).map(|value| String::from_utf8_lossy(&value).trim().into())
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.lock().iter().map(|(key, _)| String::from_utf8_lossy(key).into()).collect()
    }
}

impl<K: Into<Vec<u8>>, V: Into<Vec<u8>>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Info {
        Info(Mutex::new(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()))
    }
}

/// How the process was started. Values that an info object could not hold are left out.
fn environment(session: Option<&Session>, arguments: Vec<Vec<u8>>) -> Info {
    let own = || std::env::args_os().map(OsStringExt::into_vec).collect();
    let arguments = if arguments.is_empty() { own() } else { arguments };
    let pairs = [
        ("command", arguments.first().cloned()),
        ("argv", arguments.get(1..).map(|rest| rest.join(&b' '))),
        ("maxprocs", session.map(|session| session.size().to_string().into())),
        ("host", Some(host_name())),
        ("wdir", std::env::current_dir().ok().map(|folder| folder.into_os_string().into_vec())),
    ];
    let fits = |value: &Vec<u8>| (1..MPI_MAX_INFO_VAL as usize).contains(&value.len());
    pairs.into_iter().filter_map(|(key, value)| Some((key, value.filter(fits)?))).collect()
}

pub fn predefine(session: &Session) {
    Entry::predefine(MPI_INFO_ENV, environment(Some(session), Vec::new()));
}

fn check_key(key: &CStr) -> Result<&[u8]> {
    let most = MPI_MAX_INFO_KEY as usize - 1;
    ensure!((1..=most).contains(&key.count_bytes()), MPI_ERR_INFO_KEY, "a key has 1 to {most} bytes");
    Ok(key.to_bytes())
}

/// Sets the flag to whether there is a value.
fn look_up(info: Handle<Info>, key: &CStr, flag: &Cell<c_int>) -> Result<Option<Vec<u8>>> {
    let value = info.get()?.value(check_key(key)?);
    flag.set(value.is_some().into());
    Ok(value)
}

pub fn info_create(new: Out<Info>) -> Result<()> {
    create(new, Info::default())
}

pub fn info_create_env(argc: c_int, argv: Array<OptionalText>, new: Out<Info>) -> Result<()> {
    let arguments = argv.read(if argv.address() == MPI_ARGV_NULL { 0 } else { argc.count()? })?;
    let arguments = arguments.into_iter().map_while(OptionalText::to_vec).collect();
    create(new, environment(crate::lifetime::session().ok(), arguments))
}

pub fn info_dup(info: Handle<Info>, new: Out<Info>) -> Result<()> {
    let pairs = info.get()?.0.lock().clone();
    create(new, Info(Mutex::new(pairs)))
}

pub fn info_free(info: Out<Info>) -> Result<()> {
    ensure!(info.get().0 != MPI_INFO_ENV, MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
    Handle::free(info)
}

pub fn info_set(info: Handle<Info>, key: &CStr, value: &CStr) -> Result<()> {
    let (info, key, most) = (info.get()?, check_key(key)?, MPI_MAX_INFO_VAL as usize);
    ensure!(value.count_bytes() <= most, MPI_ERR_INFO_VALUE, "a value has at most {most} bytes");
    let mut pairs = info.0.lock();
    match pairs.iter_mut().find(|(other, _)| other == key) {
        Some((_, old)) => *old = value.to_bytes().into(),
        None => pairs.push((key.into(), value.to_bytes().into())),
    }
    Ok(())
}

pub fn info_delete(info: Handle<Info>, key: &CStr) -> Result<()> {
    let (info, bytes) = (info.get()?, check_key(key)?);
    let deleted = info.0.lock().extract_if(.., |(other, _)| other == bytes).count();
    ensure!(deleted > 0, MPI_ERR_INFO_NOKEY, "there is no key {key:?}");
    Ok(())
}

pub fn info_get(info: Handle<Info>, key: &CStr, most: c_int, value: TextOut, flag: &Cell<c_int>) -> Result<()> {
    ensure!(most >= 0, MPI_ERR_ARG, "the length is {most}, and cannot be negative");
    look_up(info, key, flag)?.map_or(Ok(()), |found| value.write(most.saturating_add(1), found).map(drop))
}

pub fn info_get_string(
    info: Handle<Info>,
    key: &CStr,
    room: &Cell<c_int>,
    value: TextOut,
    flag: &Cell<c_int>,
) -> Result<()> {
    ensure!(room.get() >= 0, MPI_ERR_ARG, "the length is {}, and cannot be negative", room.get());
    if let Some(found) = look_up(info, key, flag)? {
        value.write(room.replace(c_int::fit(found.len() + 1)?), found)?;
    }
    Ok(())
}

pub fn info_get_valuelen(info: Handle<Info>, key: &CStr, len: &Cell<c_int>, flag: &Cell<c_int>) -> Result<()> {
    if let Some(found) = look_up(info, key, flag)? {
        len.set(c_int::fit(found.len())?);
    }
    Ok(())
}

pub fn info_get_nkeys(info: Handle<Info>, count: &Cell<c_int>) -> Result<()> {
    count.set(c_int::fit(info.get()?.0.lock().len())?);
    Ok(())
}

pub fn info_get_nthkey(info: Handle<Info>, n: c_int, key: TextOut) -> Result<()> {
    let info = info.get()?;
    let pairs = info.0.lock();
    let Some(index) = index_below(n, pairs.len()) else {
        fail!(MPI_ERR_ARG, "there is no key {n} among {}", pairs.len())
    };
    key.write(MPI_MAX_INFO_KEY, &pairs[index].0).map(drop)
}
