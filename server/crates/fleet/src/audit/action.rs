//! The actions that the feed records, as a type for the API.

/// What happened to a record. Later releases may add to these.
#[derive(Clone, Copy, PartialEq, Eq, async_graphql::Enum, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
#[rustfmt::skip]
pub enum ChangeAction {
    Accepted, Acknowledged, Activated, Adjusted, AgentsPassed, AllowanceEnded, AllowanceUsed, Allowed,
    Applied, Approved, BaselineReset, Blocked, Cancelled, Claimed, Completed, Created, Deactivated, Deferred,
    Deleted, Denied, Disabled, Dispatched, Ended, Erased, Escalated, Executing, Exhausted, Expired, Failed,
    HandedOver, Held, HeldAgain, Imported, Imposed, JoinedTeam, LeftTeam, Lifted, MadeDefault, Marked,
    MembersChanged, Moved, Offboarded, Opened, Overdue, PasswordChanged, Paused, Planned, Proposed,
    Reassigned, Registered, Rejected, Renamed, Reopened, Repeated, Repriced, Reprioritized, Requested,
    Resolved, Restarted, Restored, Resumed, Retired, Retried, Revoked, RolledBack, Rotated, Saved, Scored,
    Set, SignInLinkCreated, SignedIn, Silenced, Started, StatusChanged, Step, Stopped, Unblocked, Unsilenced,
    Updated, Used, Verified, Versioned, VoteDropped, Voted, Waiting, Warned, Withdrawn,
    /// One that only `action` names.
    Other,
}
