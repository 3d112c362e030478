//! What a program keeps on a communicator or a datatype: attributes, and a name. No lock is held while its callbacks run.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::boundary::handle::{from_int, to_int};
use crate::comm::Comm;
use crate::errors::codes::LAST_USED;
use crate::lifetime;
use crate::prelude::*;

pub struct Keyval {
    /// The noun of the objects that it is for.
    owner: &'static str,
    copy: Option<callbacks::Copy_function>,
    delete: Option<callbacks::Delete_function>,
    extra: Memory,
}

object!(Keyval, "attribute key", MPI_KEYVAL_INVALID as usize, MPI_ERR_KEYVAL);

#[derive(Default)]
pub struct Notes {
    /// In the order in which they were set.
    attributes: Mutex<Vec<(Ref<Keyval>, Memory)>>,
    name: Mutex<Vec<u8>>,
}

/// An object that has notes.
pub trait Noted: Object {
    fn notes(&self) -> &Notes;

    /// Passes its name on, to whatever else knows it by that.
    fn publish_name(&self) {}
}

impl Notes {
    pub fn named(name: &str) -> Notes {
        Notes { name: Mutex::new(name.into()), ..Notes::default() }
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.name.lock()).into()
    }

    fn value(&self, key: &Ref<Keyval>) -> Option<Memory> {
        self.attributes.lock().iter().find(|(other, _)| Ref::ptr_eq(other, key)).map(|&(_, value)| value)
    }
}

fn key_for<T: Noted>(key: c_int) -> Result<Ref<Keyval>> {
    ensure!(!(MPI_TAG_UB..=MPI_WIN_MODEL).contains(&key), MPI_ERR_KEYVAL, "the attribute {key} is predefined");
    let found = from_int::<Keyval>(key).get()?;
    ensure!(found.owner == T::NOUN, MPI_ERR_KEYVAL, "the key {key} is for a {}, and not a {}", found.owner, T::NOUN);
    Ok(found)
}

/// An attribute whose callback fails stays.
fn delete<T: Noted>(object: &Ref<T>, key: &Ref<Keyval>) -> Result<()> {
    if let (Some(value), Some(callback)) = (object.notes().value(key), key.delete) {
        // SAFETY: the program has given this function, for these arguments.
        let code = unsafe { callback(object.handle().0, to_int(key.handle()), value, key.extra) };
        Error::check_callback(code, "an attribute's delete callback")?;
    }
    object.notes().attributes.lock().retain(|(other, _)| !Ref::ptr_eq(other, key));
    Ok(())
}

/// Deletes the newest first.
pub fn delete_all<T: Noted>(object: &Ref<T>) -> Result<()> {
    let newest = || object.notes().attributes.lock().last().map(|(key, _)| key.clone());
    std::iter::from_fn(newest).try_for_each(|key| delete(object, &key))
}

/// Gives a new duplicate the attributes that their callbacks say it should have. If one fails, it has none.
pub fn copy_all<T: Noted>(old: &Ref<T>, new: &Ref<T>) -> Result<()> {
    let attributes = old.notes().attributes.lock().clone();
    for (key, value) in attributes {
        let (mut copy, mut flag) = (value, 0);
        let code = match key.copy {
            None => continue,
            Some(callback) if callback as usize == MPI_DUP_FN => {
                flag = 1;
                MPI_SUCCESS
            }
            // SAFETY: the program has given this function, for these arguments.
            Some(callback) => unsafe {
                callback(old.handle().0, to_int(key.handle()), key.extra, value, &mut copy, &mut flag)
            },
        };
        Error::check_callback(code, "an attribute's copy callback").or_else(|error| delete_all(new).and(Err(error)))?;
        new.notes().attributes.lock().extend((flag != 0).then_some((key, copy)));
    }
    Ok(())
}

pub fn create_keyval<T: Noted>(
    copy: Option<callbacks::Copy_function>,
    delete: Option<callbacks::Delete_function>,
    key: &Cell<c_int>,
    extra: Memory,
) -> Result<()> {
    key.set(to_int(Entry::new(Keyval { owner: T::NOUN, copy, delete, extra }).give()));
    Ok(())
}

pub fn free_keyval<T: Noted>(key: &Cell<c_int>) -> Result<()> {
    key_for::<T>(key.get())?.take_back()?;
    key.set(MPI_KEYVAL_INVALID);
    Ok(())
}

pub fn set_attr<T: Noted>(object: Handle<T>, key: c_int, value: Memory) -> Result<()> {
    let (object, key) = (object.get()?, key_for::<T>(key)?);
    delete(&object, &key)?;
    object.notes().attributes.lock().push((key, value));
    Ok(())
}

pub fn delete_attr<T: Noted>(object: Handle<T>, key: c_int) -> Result<()> {
    delete(&object.get()?, &key_for::<T>(key)?)
}

fn answer(found: Option<Memory>, value: &Cell<Memory>, flag: &Cell<c_int>) -> Result<()> {
    found.inspect(|&found| value.set(found));
    flag.set(found.is_some().into());
    Ok(())
}

pub fn get_attr<T: Noted>(object: Handle<T>, key: c_int, value: &Cell<Memory>, flag: &Cell<c_int>) -> Result<()> {
    answer(object.get()?.notes().value(&key_for::<T>(key)?), value, flag)
}

/// Every communicator has the predefined attributes, each of which points to an `int`.
pub fn comm_get_attr(comm: Handle<Comm>, key: c_int, value: &Cell<Memory>, flag: &Cell<c_int>) -> Result<()> {
    static JOB: OnceLock<[Option<c_int>; 2]> = OnceLock::new();
    let session = comm.get().and(lifetime::session())?;
    let [app, size] = JOB.get_or_init(|| [session.app_number(), Some(session.size())].map(|n| c_int::exactly(n?)));
    let found: Option<&'static c_int> = match key {
        MPI_TAG_UB => Some(&c_int::MAX),
        MPI_IO => Some(&MPI_ANY_SOURCE),
        MPI_HOST => Some(&MPI_PROC_NULL),
        MPI_WTIME_IS_GLOBAL => Some(&0),
        MPI_LASTUSEDCODE => return answer(Some(Memory(LAST_USED.as_ptr().cast())), value, flag),
        MPI_APPNUM => app.as_ref(),
        MPI_UNIVERSE_SIZE => size.as_ref(),
        _ => return get_attr(comm, key, value, flag),
    };
    answer(found.map(|found| Memory(std::ptr::from_ref(found).cast_mut().cast())), value, flag)
}

/// A name loses its final spaces, and what does not fit.
pub fn set_name<T: Noted>(object: Handle<T>, name: &CStr) -> Result<()> {
    let kept = name.count_bytes().min(MPI_MAX_OBJECT_NAME as usize - 1);
    let object = object.get()?;
    *object.notes().name.lock() = name.to_bytes()[..kept].trim_ascii_end().into();
    object.publish_name();
    Ok(())
}

pub fn get_name<T: Noted>(object: Handle<T>, name: TextOut, len: &Cell<c_int>) -> Result<()> {
    let text = match object.get_optional()? {
        Some(object) => object.notes().name.lock().clone(),
        None if T::NULL == MPI_COMM_NULL => "MPI_COMM_NULL".into(),
        None => "MPI_DATATYPE_NULL".into(),
    };
    len.set(name.write(MPI_MAX_OBJECT_NAME, text)?);
    Ok(())
}
