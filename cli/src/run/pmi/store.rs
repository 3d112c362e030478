//! The job's key-value space.

use std::collections::HashMap;

// The sizes that Hydra announces, so that what fits here fits there. Each counts a C string's final NUL.
pub const KVSNAME_MAX: usize = 256;
pub const KEY_MAX: usize = 64;
pub const VALUE_MAX: usize = 1024;

/// It has no `Debug`, because values hold the session's secret key. Errors are the `msg` of a reply.
pub struct Store {
    name: String,
    values: HashMap<String, String>,
}

impl Store {
    pub fn new(name: &str, ranks: usize) -> Self {
        // One block: from node 0, one node, with all the ranks.
        let mapping = ("PMI_process_mapping".to_owned(), format!("(vector,(0,1,{ranks}))"));
        Self { name: name.to_owned(), values: HashMap::from([mapping]) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn put(&mut self, kvsname: &str, key: &str, value: &str) -> Result<(), &'static str> {
        self.check(kvsname, key)?;
        if value.len() >= VALUE_MAX {
            return Err("value_too_long");
        }
        if self.values.contains_key(key) {
            return Err("duplicate_key");
        }
        self.values.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    pub fn get(&self, kvsname: &str, key: &str) -> Result<&str, &'static str> {
        self.check(kvsname, key)?;
        self.values.get(key).map(String::as_str).ok_or("key_not_found")
    }

    fn check(&self, kvsname: &str, key: &str) -> Result<(), &'static str> {
        if kvsname != self.name {
            return Err("unknown_kvsname");
        }
        if key.is_empty() || key.len() >= KEY_MAX {
            return Err("invalid_key_length");
        }
        Ok(())
    }
}
