//! The table of all routes. Handlers only translate HTTP; rules and authorization live in the operations that they
//! call.

mod access;
mod agents;
mod alertmanager;
mod alerts;
mod audit;
mod channels;
mod claude_code;
mod conversations;
mod cycle;
mod exports;
mod gate;
mod graphql;
mod health;
mod interventions;
mod mcp;
mod oidc;
mod policies;
mod proxy;
mod runs;
mod slack;
mod supervisors;
mod tasks;
mod traces;

use axum::{
    http::Method,
    routing::{self, MethodRouter},
};

use super::Services;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub handler: MethodRouter<Services>,
}

macro_rules! routes {
    ($($method:ident $path:literal $handler:path;)+) => {
        vec![$(Route {
            method: Method::$method,
            path: $path,
            handler: routing::on(routing::MethodFilter::$method, $handler),
        }),+]
    };
}

pub fn all() -> Vec<Route> {
    routes! {
            GET    "/healthz"                                health::alive;
            GET    "/readyz"                                 health::ready;
            GET    "/metrics"                                health::metrics;
            GET    "/graphql"                                graphql::execute;
            POST   "/graphql"                                graphql::execute;
            GET    "/graphql/ws"                             graphql::upgrade;
            GET    "/graphiql"                               graphql::explorer;

            POST   "/v1/traces"                              traces::export;
            POST   "/mcp"                                    mcp::assistant;
            POST   "/mcp/gateway/{server}"                   mcp::gateway;
            GET    "/mcp/gateway/{server}"                   mcp::gateway;
            POST   "/proxy/{provider}/{*route}"              proxy::call;
            GET    "/proxy/{provider}/{*route}"              proxy::call;
            DELETE "/proxy/{provider}/{*route}"              proxy::call;
    POST   "/api/v1/slack/actions"                   slack::actions;
            POST   "/api/v1/hooks/claude-code"               claude_code::hook;
            POST   "/api/v2/alerts"                          alertmanager::from_prometheus;
            POST   "/api/v1/alertmanager"                    alertmanager::from_webhook;

            POST   "/api/v1/setup"                           access::create_first_admin;
            POST   "/api/v1/session"                         access::sign_in;
            DELETE "/api/v1/session"                         access::sign_out;
            GET    "/api/v1/oidc"                            oidc::describe;
            GET    "/api/v1/oidc/start"                      oidc::start;
            GET    "/api/v1/oidc/callback"                   oidc::callback;
            GET    "/api/v1/exports/{file}"                  exports::download;
            GET    "/api/v1/calls"                           audit::calls;
            GET    "/api/v1/costs"                           audit::costs;
            POST   "/api/v1/users"                           access::create_user;
            GET    "/api/v1/users"                           access::list_users;
            POST   "/api/v1/users/{id}/offboard"             access::offboard;
            POST   "/api/v1/tokens"                          access::create_token;
            GET    "/api/v1/tokens"                          access::list_tokens;
            DELETE "/api/v1/tokens/{id}"                     access::revoke_token;
            POST   "/api/v1/tokens/{id}/rotate"              access::rotate_token;
            POST   "/api/v1/tokens/{id}/pass-agents"         access::pass_agents;

            POST   "/api/v1/supervisors"                     supervisors::create;
            GET    "/api/v1/supervisors"                     supervisors::list;
            GET    "/api/v1/supervisors/{id}"                supervisors::get;
            PUT    "/api/v1/supervisors/{id}"                supervisors::update;
            DELETE "/api/v1/supervisors/{id}"                supervisors::delete;
            POST   "/api/v1/supervisors/{id}/pause"          supervisors::pause;
            POST   "/api/v1/supervisors/{id}/resume"         supervisors::resume;
            POST   "/api/v1/supervisors/{id}/stop"           supervisors::stop;
            POST   "/api/v1/supervisors/{id}/evaluate"       supervisors::evaluate;
            GET    "/api/v1/supervisors/{id}/health"         supervisors::health;
            GET    "/api/v1/supervisors/{id}/hierarchy"      supervisors::hierarchy;
            GET    "/api/v1/supervisors/{id}/alerts"         alerts::list;
            GET    "/api/v1/supervisors/{id}/teams"          supervisors::teams;
            POST   "/api/v1/supervisors/{id}/teams"          supervisors::create_team;
            GET    "/api/v1/supervisors/{id}/interventions"  interventions::list;
            GET    "/api/v1/supervisors/{id}/policies"       policies::assignments;
            POST   "/api/v1/supervisors/{id}/policies"       policies::assign;
            DELETE "/api/v1/assignments/{id}"                policies::unassign;

            POST   "/api/v1/policies"                        policies::save;
            GET    "/api/v1/policies"                        policies::list;
            GET    "/api/v1/policies/{id}"                   policies::get;
            DELETE "/api/v1/policies/{id}"                   policies::delete;
            POST   "/api/v1/policies/{id}/rename"            policies::rename;
            POST   "/api/v1/policies/{id}/simulate"          policies::simulate;
            POST   "/api/v1/backtests"                       policies::backtest;

            POST   "/api/v1/check"                           gate::check;
            DELETE "/api/v1/check/{id}"                      gate::withdraw;
            POST   "/api/v1/model-check"                     gate::check_model_call;
            POST   "/api/v1/halts"                           gate::halt;
            GET    "/api/v1/halts"                           gate::list_halts;
            DELETE "/api/v1/halts/{id}"                      gate::lift_halt;
            POST   "/api/v1/budgets"                         gate::set_budget;
            GET    "/api/v1/budgets"                         gate::list_budgets;

            POST   "/api/v1/events"                          agents::report_events;
            POST   "/api/v1/agents"                          agents::register;
            GET    "/api/v1/agents"                          agents::list;
            GET    "/api/v1/agents/{name}"                   agents::get;
            DELETE "/api/v1/agents/{name}"                   agents::delete;
            POST   "/api/v1/agents/{name}/rename"            agents::rename;
            POST   "/api/v1/agents/{name}/retire"            agents::retire;
            POST   "/api/v1/agents/{name}/restore"           agents::restore;
            GET    "/api/v1/agents/{name}/commands"          agents::poll_commands;
            PUT    "/api/v1/agents/{name}/reporting-token"   access::set_reporting_token;
            POST   "/api/v1/commands/{id}/result"            agents::report_command;

            GET    "/api/v1/conversations"                   conversations::list;
            POST   "/api/v1/conversations"                   conversations::import;
            GET    "/api/v1/agents/{name}/conversations/{id}"          conversations::get;
            GET    "/api/v1/agents/{name}/conversations/{id}/timeline" conversations::timeline;
            PUT    "/api/v1/agents/{name}/conversations/{id}/outcome"  conversations::set_outcome;

            POST   "/api/v1/interventions"                   interventions::create;
            GET    "/api/v1/interventions/{id}"              interventions::get;
            PUT    "/api/v1/interventions/{id}/approve"      interventions::approve;
            PUT    "/api/v1/interventions/{id}/reject"       interventions::reject;
            POST   "/api/v1/interventions/{id}/abort"        interventions::abort;
            POST   "/api/v1/interventions/{id}/revert"       interventions::revert;
            GET    "/api/v1/approvals"                       interventions::list_approvals;
            GET    "/api/v1/approvals/{id}"                  interventions::get_approval;
            PUT    "/api/v1/approvals/{id}/approve"          interventions::approve_approval;
            PUT    "/api/v1/approvals/{id}/reject"           interventions::reject_approval;
            DELETE "/api/v1/approvals/{id}/allowance"        interventions::end_allowance;

            GET    "/api/v1/alerts/{id}"                     alerts::get;
            POST   "/api/v1/alerts/{id}/acknowledge"         alerts::acknowledge;
            POST   "/api/v1/alerts/{id}/escalate"            alerts::escalate;
            POST   "/api/v1/alerts/{id}/resolve"             alerts::resolve;
            POST   "/api/v1/silences"                        alerts::silence;
            DELETE "/api/v1/silences/{id}"                   alerts::end_silence;
            POST   "/api/v1/supervisors/{id}/channels"       channels::create;
            GET    "/api/v1/supervisors/{id}/channels"       channels::list;
            DELETE "/api/v1/channels/{id}"                   channels::delete;
            POST   "/api/v1/channels/{id}/test"              channels::test;
            GET    "/api/v1/channels/{id}/deliveries"        channels::deliveries;
            POST   "/api/v1/tasks"                           tasks::create;
            GET    "/api/v1/tasks"                           tasks::list;
            GET    "/api/v1/tasks/{id}"                      tasks::get;
            POST   "/api/v1/agents/{name}/tasks/claim"       tasks::claim;
            POST   "/api/v1/tasks/{id}/renew"                tasks::renew;
            POST   "/api/v1/tasks/{id}/complete"             tasks::complete;
            POST   "/api/v1/tasks/{id}/fail"                 tasks::fail;

            POST   "/api/v1/runs"                            runs::start;
            GET    "/api/v1/runs"                            runs::list;
            GET    "/api/v1/runs/{id}"                       runs::get;
            GET    "/api/v1/runs/{id}/updates"               runs::poll;
            POST   "/api/v1/runs/{id}/cancel"                runs::cancel;

            GET    "/api/v1/supervisors/{id}/roadmaps"       cycle::export;
            POST   "/api/v1/supervisors/{id}/roadmaps"       cycle::import;
            POST   "/api/v1/supervisors/{id}/intake"         cycle::intake;
            POST   "/api/v1/supervisors/{id}/candidates"     cycle::submit;
            GET    "/api/v1/candidates/schema"               cycle::candidate_schema;
            POST   "/api/v1/supervisors/{id}/cycle"          cycle::run;
            GET    "/api/v1/supervisors/{id}/digest"         cycle::digest;
            GET    "/api/v1/supervisors/{id}/record"         cycle::record;
            POST   "/api/v1/supervisors/{id}/record"         cycle::restore;
            POST   "/api/v1/tasks/{id}/ruling"               cycle::rule;
        }
}
