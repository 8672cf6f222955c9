//! Lets an object have fields whose types belong to crates that its own crate cannot use, as an agent has events. The
//! object flattens a [`Relatives`] into itself, and the server says what that stands for before it builds the schema.

use std::{any::TypeId, borrow::Cow, collections::HashMap, sync::LazyLock};

use async_graphql::{
    ContainerType, Context, ContextSelectionSet, ObjectType, OutputType, Positioned, ServerResult, Value,
    async_trait::async_trait, parser::types::Field, registry::Registry, resolver_utils::resolve_container,
};
use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use watchbill_entity::{AnyId, Id};

type Resolve = for<'a> fn(AnyId, &'a Context<'a>) -> BoxFuture<'a, ServerResult<Option<Value>>>;

#[derive(Clone, Copy)]
struct Fields {
    type_name: fn() -> Cow<'static, str>,
    create_type_info: fn(&mut Registry) -> String,
    resolve: Resolve,
}

/// By the kind of the owner's id.
static ADDED: LazyLock<RwLock<HashMap<TypeId, Fields>>> = LazyLock::new(RwLock::default);

/// Gives the records of `Kind` the fields of `T`.
pub fn add_relatives<Kind: 'static, T: ObjectType + From<Id<Kind>> + 'static>() {
    let resolve: Resolve = |id, ctx| Box::pin(async move { T::from(id.typed()).resolve_field(ctx).await });
    let fields = Fields { type_name: T::type_name, create_type_info: T::create_type_info, resolve };
    ADDED.write().insert(TypeId::of::<Kind>(), fields);
}

pub struct Relatives<Kind>(pub Id<Kind>);

impl<Kind: 'static> Relatives<Kind> {
    #[expect(clippy::expect_used, reason = "building the schema, as every start does, would find it")]
    fn fields() -> Fields {
        *ADDED.read().get(&TypeId::of::<Kind>()).expect("relatives are added before the schema is built")
    }
}

#[async_trait]
impl<Kind: 'static> OutputType for Relatives<Kind> {
    fn type_name() -> Cow<'static, str> {
        (Self::fields().type_name)()
    }

    fn create_type_info(registry: &mut Registry) -> String {
        (Self::fields().create_type_info)(registry)
    }

    async fn resolve(&self, ctx: &ContextSelectionSet<'_>, _: &Positioned<Field>) -> ServerResult<Value> {
        resolve_container(ctx, self).await
    }
}

#[async_trait]
impl<Kind: 'static> ContainerType for Relatives<Kind> {
    async fn resolve_field(&self, ctx: &Context<'_>) -> ServerResult<Option<Value>> {
        (Self::fields().resolve)(self.0.untyped(), ctx).await
    }
}

impl<Kind: 'static> ObjectType for Relatives<Kind> {}
