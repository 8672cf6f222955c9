//! Counts the conversations that a policy touches, by their outcome.

use std::collections::HashMap;

use super::{ConversationCounts, TouchedConversation};
use crate::conversation::Outcome;

const LISTED_PER_OUTCOME: usize = 100;

#[derive(Default)]
pub struct OutcomeTally {
    pub counts: ConversationCounts,
    /// The first with a match, of each outcome and of none.
    pub touched: Vec<TouchedConversation>,
    listed: HashMap<Option<Outcome>, usize>,
    /// By agent and name, those that have an outcome or are listed.
    known: HashMap<String, HashMap<String, Known>>,
}

#[derive(Default)]
struct Known {
    outcome: Option<Outcome>,
    is_counted: bool,
    has_match: bool,
    place_in_list: Option<usize>,
}

impl OutcomeTally {
    /// It is counted once it has been given to [`Self::add`].
    pub fn set_outcome(&mut self, agent: &str, id: &str, outcome: Outcome) {
        self.entry(agent, id).outcome = Some(outcome);
    }

    /// Counts a conversation that the policy has seen some of, with the matches there.
    pub fn add(&mut self, agent: &str, id: &str, matched: u64) {
        if matched > 0 && self.listed.get(&None) != Some(&LISTED_PER_OUTCOME) {
            self.entry(agent, id);
        }
        let Some(known) = self.known.get_mut(agent).and_then(|own| own.get_mut(id)) else { return };
        let is_new = !std::mem::replace(&mut known.is_counted, true);
        let is_first_match = matched > 0 && !std::mem::replace(&mut known.has_match, true);
        if let Some(outcome) = known.outcome {
            let (all, touched) = match outcome {
                Outcome::Failed => (&mut self.counts.failed, &mut self.counts.failed_matched),
                Outcome::Succeeded => (&mut self.counts.succeeded, &mut self.counts.succeeded_matched),
            };
            *all += u64::from(is_new);
            *touched += u64::from(is_first_match);
        }
        let listed = self.listed.entry(known.outcome).or_default();
        if is_first_match && *listed < LISTED_PER_OUTCOME {
            *listed += 1;
            known.place_in_list = Some(self.touched.len());
            let (id, agent) = (id.to_owned(), agent.to_owned());
            self.touched.push(TouchedConversation { id, agent, outcome: known.outcome, matched: 0 });
        }
        known.place_in_list.iter().for_each(|place| self.touched[*place].matched += matched);
    }

    fn entry(&mut self, agent: &str, id: &str) -> &mut Known {
        self.known.entry(agent.to_owned()).or_default().entry(id.to_owned()).or_default()
    }
}
