//! Records what is new in a request, and admits it or refuses it.

use serde_json::json;
use watchbill_base::{
    auth::Caller,
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{JsonText, reservation};
use watchbill_policy::{Event, Usage};
use watchbill_supervision::budgets::Wanted;

use super::{Admission, Admitted, Permit, RESERVATION_LEASE, rate, rows::call_key};
use crate::{Receipt, batch::Batch};

impl Batch<'_> {
    pub(crate) async fn admit(&mut self, caller: &Caller, admission: &Admission) -> Result<Admitted> {
        let (agent, now) = (&admission.request.agent, self.tx.now);
        let asked = admission
            .request
            .model_request
            .as_deref()
            .ok_or_else(|| Error::internal("an admission has no request"))?;
        let settings = &self.placement(agent)?.inherited.settings;
        // Its row says that it uses the proxy, which every node must know before one of its calls is checked again.
        let row = self.agent(agent)?;
        self.changed.extend(row.watch.proxy.is_none().then_some(row.id));
        let proxy_use = self.agent_mut(agent)?.watch.proxy.get_or_insert_default();
        if let Err(refusal) = rate::require_room(proxy_use, settings, asked.input_tokens, now) {
            return Ok(Admitted::TooSoon(refusal));
        }

        let conversation =
            self.proxy.recognised.get(&admission.id).or(admission.request.conversation.as_ref()).cloned();
        let mut denied_calls = Vec::new();
        if let Some((name, keys)) = conversation.as_deref().zip(admission.keys.as_ref()) {
            let known = self.proxy.conversations.get(self.key, agent, name);
            if known.is_none() && admission.has_unreported_turns {
                self.proxy.conversations.ask(self.key, agent, name, None, now);
                return Ok(Admitted::NeedsEarlierTurns(name.to_owned()));
            }
            let continued =
                known.filter(|known| keys.response.is_some() && known.response_key == keys.response);
            denied_calls = continued.map(|known| known.denied_calls.0.clone()).unwrap_or_default();
            if known.is_none_or(|known| known.request != keys.request) {
                self.record_news(&caller.actor, admission, name).await?;
            }
            self.proxy.conversations.ask(self.key, agent, name, Some(keys), now);
        }

        let labels = admission.request.labels.clone().filter(|_| conversation.is_some());
        let request = Event { conversation: conversation.clone(), labels, ..admission.request.clone() };
        let wanted = Wanted {
            model: &asked.model,
            input_tokens: asked.input_tokens,
            output_limit: asked.max_output_tokens,
            replies: admission.replies,
        };
        let reserved = match self.judge_model_request(&caller.actor, request.clone(), wanted).await? {
            Ok(reserved) => reserved,
            Err(refused) => {
                conversation
                    .iter()
                    .for_each(|name| self.proxy.conversations.answer(self.key, agent, name, None));
                return Ok(Admitted::Denied(refused));
            }
        };
        self.count_towards_rate(agent, 1.0, asked.input_tokens as f64)?;
        let usage = Usage {
            model: Some(asked.model.clone()),
            input_tokens: Some(asked.input_tokens),
            output_tokens: Some(reserved.output_tokens),
            ..Usage::default()
        };
        let data = json!({"provider": asked.provider, "estimated": true});
        self.proxy.new_reservations.push(reservation::Model {
            id: admission.id,
            node: caller.app.db.wakers.node,
            expires_at: now + RESERVATION_LEASE,
            shares: JsonText(reserved.shares),
            // Labels are left out, since they have not been masked.
            event: JsonText(Event { usage: Some(usage), data: Some(data), labels: None, ..request }),
        });
        let (output_tokens, lowered_limit) = (reserved.output_tokens, reserved.lowered_limit);
        let captures_content = self.placement(agent)?.inherited.captures_content();
        Ok(Admitted::Go(Permit {
            conversation,
            captures_content,
            output_tokens,
            lowered_limit,
            denied_calls,
        }))
    }

    async fn record_news(&mut self, sender: &Actor, admission: &Admission, conversation: &str) -> Result<()> {
        for (event, provider_id) in &admission.news {
            let event = Event { conversation: Some(conversation.to_owned()), ..event.clone() };
            match provider_id {
                Some(provider_id) => self.record_result(sender, event, provider_id).await?,
                None => self.record_message(sender, &event).await?,
            }
        }
        Ok(())
    }

    /// A call that the proxy has not seen is reported together with its result.
    async fn record_result(&mut self, sender: &Actor, mut event: Event, provider_id: &str) -> Result<()> {
        let key = call_key(self.key, &event.agent, event.conversation.as_deref(), provider_id);
        let digest = event.tool.as_ref().map(|tool| self.key.call(tool).to_string());
        let alike = || self.proxy.calls.iter().filter(|(_, call)| call.call_key == key);
        let open = || {
            alike().filter(|(_, call)| call.open_key.is_some() && !self.proxy.closed_calls.contains(&call.id))
        };
        let is_same =
            |(_, call): &&(_, watchbill_entity::proxied_call::Model)| Some(&call.digest) == digest.as_ref();
        // Some clients tidy a call's arguments before they repeat it.
        let has_same_name = |(_, call): &&(_, watchbill_entity::proxied_call::Model)| {
            event.tool.as_ref().is_none_or(|tool| tool.name == call.tool)
        };
        match open().find(is_same).or_else(|| open().find(has_same_name)).cloned() {
            Some((agent_id, call)) => {
                self.proxy.closed_calls.insert(call.id);
                if self
                    .rows
                    .check(agent_id, &call.check_id)
                    .is_none_or(|(_, gate)| gate.result.is_some() || gate.is_continued)
                {
                    return Ok(());
                }
                (event.check, event.tool) = (Some(call.check_id), None);
            }
            // Its second check has the result.
            None if event.tool.is_none() || alike().any(|call| is_same(&call)) => return Ok(()),
            None => {}
        }
        self.report_one(sender, &event, &mut Receipt::default()).await
    }
}
