//! A place in an object's tree, with reads that name it when its type is wrong.

use admitd_core::k8s::json::{child_path, get, join_path};
use admitd_core::k8s::object::{DecodeError, decode_tree};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::amount::count;

#[derive(Clone)]
pub struct Field<'a> {
    /// Null if it is absent.
    pub value: &'a Value,
    /// The field's path as messages write it, such as `spec.tasks[0]`.
    pub path: String,
    /// The field's path as JSON patches write it, such as `/spec/tasks/0`.
    pub pointer: String,
    /// The field's key, if it is a value of a map.
    pub key: &'a str,
}

impl<'a> Field<'a> {
    /// The field `key` at the top of an object.
    pub fn new(key: &str, value: &'a Value) -> Self {
        Self {
            value,
            path: key.into(),
            pointer: format!("/{key}"),
            key: "",
        }
    }

    /// The field at `path`, which is keys with dots between them.
    pub fn at(&self, path: &str) -> Self {
        let keys: Vec<&str> = path.split_terminator('.').collect();
        Self {
            value: get(self.value, &keys).unwrap_or(&Value::Null),
            path: join_path(&self.path, path),
            pointer: keys
                .iter()
                .fold(self.pointer.clone(), |pointer, key| pointer + "/" + key),
            key: "",
        }
    }

    pub fn exists(&self) -> bool {
        !self.value.is_null()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<Option<T>, DecodeError> {
        decode_tree(&self.path, self.value.clone())
    }

    pub fn number(&self, path: &str) -> Result<Option<u64>, DecodeError> {
        Ok(self.at(path).decode()?.map(count))
    }

    /// The number at `path`, which is 1 unless it is given.
    pub fn count(&self, path: &str) -> Result<u64, DecodeError> {
        Ok(self.number(path)?.unwrap_or(1))
    }

    pub fn flag(&self, path: &str) -> Result<bool, DecodeError> {
        Ok(self.at(path).decode()?.unwrap_or(false))
    }

    pub fn items(&self) -> Result<Vec<Self>, DecodeError> {
        let item = |(index, value)| Self {
            value,
            path: format!("{}[{index}]", self.path),
            pointer: format!("{}/{index}", self.pointer),
            key: "",
        };
        match self.value {
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            Value::Null => Ok(Vec::new()),
            _ => Err(DecodeError::at(&self.path, "expected a list")),
        }
    }

    pub fn values(&self) -> Result<Vec<Self>, DecodeError> {
        let value = |(key, value): (&'a String, &'a Value)| Self {
            value,
            path: child_path(&self.path, key),
            pointer: format!("{}/{}", self.pointer, key.replace('~', "~0").replace('/', "~1")),
            key,
        };
        match self.value {
            Value::Object(map) => Ok(map.iter().map(value).collect()),
            Value::Null => Ok(Vec::new()),
            _ => Err(DecodeError::at(&self.path, "expected a map")),
        }
    }
}
