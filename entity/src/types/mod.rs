//! Column types with one encoding on both databases.

mod escalation;
pub(crate) mod id;
mod json_text;
mod timestamp;

pub use escalation::Escalation;

pub use json_text::JsonText;
pub use timestamp::Timestamp;

/// Stores a type in a column of a plainer type, through a conversion each way.
macro_rules! stored_as {
    ([$($generics:tt)*] $type:ty, $plain:ty, $encode:expr, $decode:expr) => {
        impl<$($generics)*> From<$type> for sea_orm::Value {
            fn from(value: $type) -> Self {
                $encode(value).into()
            }
        }

        impl<$($generics)*> sea_orm::TryGetable for $type {
            fn try_get_by<I: sea_orm::ColIdx>(row: &sea_orm::QueryResult, index: I) -> Result<Self, sea_orm::TryGetError> {
                $decode(<$plain>::try_get_by(row, index)?)
                    .map_err(|error| sea_orm::TryGetError::DbErr(sea_orm::DbErr::Type(error.to_string())))
            }
        }

        impl<$($generics)*> sea_orm::sea_query::ValueType for $type {
            fn try_from(value: sea_orm::Value) -> Result<Self, sea_orm::sea_query::ValueTypeErr> {
                let plain = <$plain as sea_orm::sea_query::ValueType>::try_from(value)?;
                $decode(plain).map_err(|_| sea_orm::sea_query::ValueTypeErr)
            }

            fn type_name() -> String {
                stringify!($type).to_owned()
            }

            fn array_type() -> sea_orm::sea_query::ArrayType {
                <$plain>::array_type()
            }

            fn column_type() -> sea_orm::sea_query::ColumnType {
                <$plain>::column_type()
            }
        }

        impl<$($generics)*> sea_orm::sea_query::Nullable for $type {
            fn null() -> sea_orm::Value {
                <$plain>::null()
            }
        }
    };
}

/// An enum that is spelt `LIKE_THIS` in the database, in JSON and in GraphQL, and read in any case.
macro_rules! stored_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident),+ $(,)? }) => {
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, async_graphql::Enum,
            strum::Display, strum::EnumString, strum::VariantNames,
        )]
        #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
        #[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
        $(#[$meta])*
        pub enum $name { $($(#[$variant_meta])* $variant),+ }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = String::deserialize(deserializer)?;
                let known = <Self as strum::VariantNames>::VARIANTS;
                word.parse().map_err(|_| serde::de::Error::unknown_variant(&word, known))
            }
        }

        $crate::types::stored_as!([] $name, String, |word: $name| word.to_string(), |text: String| text.parse::<$name>());
    };
}

/// Settings with one shape in the database, in files, and going into and out of GraphQL. Every field
/// may be left out, and is then the literal after it, or else empty.
macro_rules! settings {
    ($(#[$meta:meta])* $name:ident, $input:literal { $($(#[$doc:meta])* $field:ident: $type:ty $(= $usual:literal)?,)+ }) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, async_graphql::SimpleObject, async_graphql::InputObject)]
        #[serde(default, deny_unknown_fields)]
        #[graphql(input_name = $input)]
        $(#[$meta])*
        pub struct $name {
            $(
                $(#[$doc])*
                #[graphql(default $(= $usual)?)]
                #[serde(skip_serializing_if = "crate::types::is_empty")]
                pub $field: $type,
            )+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: None$(.or(Some($usual)))?.unwrap_or_default(),)+ }
            }
        }
    };
}

pub(crate) fn is_empty(value: &impl serde::Serialize) -> bool {
    serde_json::to_value(value)
        .is_ok_and(|value| value.is_null() || value.as_array().is_some_and(Vec::is_empty))
}

pub(crate) use {settings, stored_as, stored_enum};
