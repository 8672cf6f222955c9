//! Ids. Each kind of record has its own type, so that one cannot be passed where another is meant.

use std::{borrow::Cow, cmp::Ordering, fmt, hash::Hash, marker::PhantomData, str::FromStr};

use async_graphql::{
    ContextSelectionSet, InputType, InputValueError, InputValueResult, OutputType, Positioned, Scalar,
    ScalarType, ServerResult, Value, parser::types::Field, registry::Registry,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A record's id: a version 7 UUID, so ids sort by creation time. Stored as text, as the API shows it.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Id<Kind>(Uuid, #[serde(skip)] PhantomData<fn() -> Kind>);

macro_rules! kinds {
    ($($(#[$doc:meta])* $alias:ident $kind:ident,)+) => {
        /// The types that tell ids apart. They have no values.
        pub mod kind {
            $(pub enum $kind {})+
        }
        $($(#[$doc])* pub type $alias = Id<kind::$kind>;)+
    };
}

kinds! {
    /// The id of a record whose kind another field gives, such as the target of an intervention.
    AnyId Any,
    AgentId Agent,
    AlertId Alert,
    AlertGroupId AlertGroup,
    ApprovalId Approval,
    AssignmentId Assignment,
    BudgetId Budget,
    ChannelId Channel,
    CommandId Command,
    CycleId Cycle,
    DeliveryId Delivery,
    DependencyId Dependency,
    FiringId Firing,
    HaltId Halt,
    InstanceId Instance,
    InterventionId Intervention,
    JobId Job,
    LanguageModelId LanguageModel,
    LeaseId Lease,
    MembershipId Membership,
    ModelUsageId ModelUsage,
    NodeId Node,
    NoticeId Notice,
    PolicyId Policy,
    PolicyVersionId PolicyVersion,
    PriceId Price,
    ProposalId Proposal,
    RoadmapId Roadmap,
    RunId Run,
    RunStepId RunStep,
    SessionId Session,
    SignInLinkId SignInLink,
    SilenceId Silence,
    SupervisorId Supervisor,
    TaskId Task,
    TeamId Team,
    TokenId Token,
    ToolId Tool,
    UserId User,
}

impl<Kind> Id<Kind> {
    pub fn generate() -> Self {
        Self(Uuid::now_v7(), PhantomData)
    }

    /// The same id for the same `parts`, for a row that any node may be the first to write.
    pub fn derived(parts: &serde_json::Value) -> Self {
        let digest = watchbill_policy::Digest::of(parts);
        Self(Uuid::from_u64_pair(digest.half(), digest.and("id").half()), PhantomData)
    }

    pub fn untyped(self) -> AnyId {
        Id(self.0, PhantomData)
    }
}

impl AnyId {
    /// For use where the kind is known, as from the field that is stored beside the id.
    pub fn typed<Kind>(self) -> Id<Kind> {
        Id(self.0, PhantomData)
    }
}

// Written out, since a derive would ask the same of `Kind`.
impl<Kind> Copy for Id<Kind> {}

impl<Kind> Clone for Id<Kind> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Kind> Eq for Id<Kind> {}

impl<Kind> PartialEq for Id<Kind> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<Kind> Ord for Id<Kind> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<Kind> PartialOrd for Id<Kind> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<Kind> Hash for Id<Kind> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl<Kind> fmt::Debug for Id<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl<Kind> fmt::Display for Id<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl<Kind> FromStr for Id<Kind> {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(|uuid| Self(uuid, PhantomData))
    }
}

super::stored_as!([Kind] Id<Kind>, String, |id: Id<Kind>| id.to_string(), |text: String| text.parse::<Id<Kind>>());

impl<Kind> sea_orm::TryFromU64 for Id<Kind> {
    fn try_from_u64(_: u64) -> Result<Self, sea_orm::DbErr> {
        Err(sea_orm::DbErr::ConvertFromU64("Id"))
    }
}

/// The one scalar that ids of every kind are in GraphQL.
struct UuidScalar(Uuid);

/// A UUID, as text.
#[Scalar(name = "UUID")]
impl ScalarType for UuidScalar {
    fn parse(value: Value) -> InputValueResult<Self> {
        match &value {
            Value::String(text) => text.parse().map(Self).map_err(InputValueError::custom),
            _ => Err(InputValueError::expected_type(value)),
        }
    }

    fn to_value(&self) -> Value {
        Value::String(self.0.to_string())
    }
}

impl<Kind> InputType for Id<Kind> {
    type RawValueType = Self;

    fn type_name() -> Cow<'static, str> {
        <UuidScalar as InputType>::type_name()
    }

    fn create_type_info(registry: &mut Registry) -> String {
        <UuidScalar as InputType>::create_type_info(registry)
    }

    fn parse(value: Option<Value>) -> InputValueResult<Self> {
        let UuidScalar(uuid) = InputType::parse(value).map_err(InputValueError::propagate)?;
        Ok(Self(uuid, PhantomData))
    }

    fn to_value(&self) -> Value {
        Value::String(self.to_string())
    }

    fn as_raw_value(&self) -> Option<&Self> {
        Some(self)
    }
}

#[async_graphql::async_trait::async_trait]
impl<Kind> OutputType for Id<Kind> {
    fn type_name() -> Cow<'static, str> {
        <UuidScalar as OutputType>::type_name()
    }

    fn create_type_info(registry: &mut Registry) -> String {
        <UuidScalar as OutputType>::create_type_info(registry)
    }

    async fn resolve(&self, _: &ContextSelectionSet<'_>, _: &Positioned<Field>) -> ServerResult<Value> {
        Ok(Value::String(self.to_string()))
    }
}
