use std::ops::{Deref, DerefMut};

use serde::{Serialize, de::DeserializeOwned};

/// A value stored as JSON in a text column. PostgreSQL's `jsonb` would respell numbers and refuse
/// an escaped NUL, and then the two databases would not hold the same data.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct JsonText<T>(pub T);

impl<T> Deref for JsonText<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for JsonText<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

// Should a value fail to serialize it becomes NULL, which its column refuses.
super::stored_as!(
    [T: Serialize + DeserializeOwned] JsonText<T>,
    String,
    |json: JsonText<T>| serde_json::to_string(&json.0).ok(),
    |text: String| serde_json::from_str(&text).map(JsonText)
);
