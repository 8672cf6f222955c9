//! Says which topics of the change feed make each live query fetch again.

use super::{feed::Topic, *};

/// A query whose answer a change under one of `TOPICS` may alter.
pub trait Live {
    const TOPICS: &'static [Topic];
}

macro_rules! topics {
    ($($($query:ty),+ => $($topic:ident)|+;)+) => {$(
        topics!(@each [$($query),+] &[$(Topic::$topic),+]);
    )+};
    (@each [$($query:ty),+] $topics:expr) => {$(
        impl Live for $query {
            const TOPICS: &'static [Topic] = $topics;
        }
    )+};
}

topics! {
    access::WhoAmI, access::Users => User;
    access::Tokens, connect::Progress => Token | User;
    alerts::GroupList, alerts::OneGroup => AlertGroup | Silence | Supervisor | Team;
    alerts::Silences => Silence;
    allowances::InForce => Approval;
    approvals::Inbox, approvals::OneApproval, approvals::SomeApprovals => Approval | Intervention | Proposal;
    budgets::BudgetList, budgets::AgentBudgets => Budget | Price;
    budgets::PriceList => Price;
    channels::AllChannels, channels::Channels, channels::Deliveries => Channel;
    conversations::ConversationList, conversations::OneConversation => Conversation | Approval;
    digest::LatestDigest => Cycle | Task | Roadmap | Approval | AlertGroup | Supervisor;
    events::EventList, events::OneEvent => Approval | Intervention;
    fleet::AgentList, fleet::OneAgent => Agent | Intervention | Supervisor | Team;
    fleet::Health, supervisors::AllNodes, supervisors::OneSupervisor
        => Agent | AlertGroup | Approval | Intervention | Supervisor | Task | Team;
    fleet::Supervisors => Agent | Supervisor | Team;
    halts::Halts => Halt | Supervisor;
    interventions::InterventionList, interventions::OneIntervention, interventions::OtherInterventions
        => Intervention;
    overview::InUse => Budget | Roadmap | Supervisor | Task;
    overview::MostUrgent, overview::SomeRequests => Approval;
    policies::VersionList => Policy;
    policies::OnePolicy, policies::PolicyList => Policy | Assignment | Supervisor | Team;
    roadmaps::OneRoadmap, roadmaps::RoadmapList => Roadmap | Task | Cycle;
    run_setup::HostedAgents, run_setup::Setups => Agent | Supervisor;
    run_setup::Models => Model;
    run_setup::Tools => Tool;
    runs::OneRun, runs::RunList => Run;
    tasks::OneTask, tasks::TaskList => Task;
    teams::OneTeam => Agent | Team;
    track_record::TrackRecord => Intervention | Policy | Proposal;
}
