//! Decides who may approve a held call, and when it has enough approvals.

use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
};
use watchbill_entity::{
    approval::{HeldCall, Vote},
    user::Role,
};
use watchbill_policy::{ApproverRole, Demand};

/// How many of the call's votes count towards `call.demands[place]`.
pub fn votes_for(call: &HeldCall, place: usize) -> usize {
    call.votes.iter().filter(|vote| vote.counts_for.contains(&place)).count()
}

fn unmet(call: &HeldCall) -> impl Iterator<Item = (usize, &Demand)> {
    call.demands.iter().enumerate().filter(|(place, demand)| votes_for(call, *place) < demand.quorum as usize)
}

pub fn is_met(call: &HeldCall) -> bool {
    unmet(call).next().is_none()
}

/// Builds the caller's approving vote. Fails if they have voted already, or if the vote would count towards no unmet
/// demand.
pub fn vote(caller: &Caller, call: &HeldCall, comment: Option<String>) -> Result<Vote> {
    if call.votes.iter().any(|vote| vote.by == caller.actor.label) {
        return Err(Error::conflict("you have approved this call already; it waits for someone else"));
    }
    let mut counts_for = Vec::new();
    let mut obstacles = Vec::new();
    for (place, demand) in unmet(call) {
        match ineligible_reason(caller, call, demand) {
            None => counts_for.push(place),
            Some(ineligible_reason) => obstacles.push(ineligible_reason),
        }
    }
    if counts_for.is_empty() {
        return Err(Error::forbidden(obstacles.join("; ")));
    }
    Ok(Vote { by: caller.actor.label.clone(), at: caller.app.clock.now(), comment, counts_for })
}

fn ineligible_reason(caller: &Caller, call: &HeldCall, demand: &Demand) -> Option<String> {
    if demand.role == ApproverRole::Admin && caller.role != Role::Admin {
        Some("this call needs an admin's approval".to_owned())
    } else if demand.quorum > 1 && !caller.is_user() {
        Some(format!("this call needs {} different users, and a token is not one", demand.quorum))
    } else if let Some(groups) = (demand.groups(call.waited_seconds.unwrap_or_default()))
        .filter(|groups| !groups.iter().any(|group| caller.groups.contains(group)))
    {
        let groups = Vec::from_iter(groups.iter().map(|group| format!("`{group}`"))).join(" or ");
        Some(format!("this call needs the approval of a user in the group {groups}"))
    } else if !demand.allow_self && caller.identities().iter().any(|name| call.requesters.contains(name)) {
        Some(
            "this call was made by you, or with a token of yours, so someone else must approve it".to_owned(),
        )
    } else {
        None
    }
}

/// Whether meeting `given` is sure to meet `wanted`.
pub fn implies(given: &Demand, wanted: &Demand) -> bool {
    given.quorum >= wanted.quorum
        && (given.role == ApproverRole::Admin || wanted.role == ApproverRole::Operator)
        && (wanted.group.is_none()
            || (given.group == wanted.group && given.then.iter().all(|next| wanted.then.contains(next))))
        && (wanted.allow_self || !given.allow_self)
}
