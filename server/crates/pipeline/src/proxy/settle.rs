//! Puts what a model call used in the place of its reservation.

use watchbill_base::{error::Result, feed::Actor};

use super::Settlement;
use crate::{Receipt, batch::Batch};

impl Batch<'_> {
    pub(crate) async fn settle(
        &mut self,
        sender: &Actor,
        Settlement { id, call, message, keys, is_turn }: &Settlement,
    ) -> Result<f64> {
        let Some(reservation) = self.proxy.reservations.remove(id) else { return Ok(0.0) };
        self.proxy.settled.push(*id);
        self.ledger.release(self.tx, &reservation.shares).await?;
        self.report_one(sender, call, &mut Receipt::default()).await?;
        if let Some(message) = message {
            self.record_message(sender, message).await?;
        }
        if let Some(name) = call.conversation.as_ref().filter(|_| *is_turn) {
            self.proxy.conversations.answer(self.key, &call.agent, name, keys.as_ref());
        }

        let mut usage = call.usage.clone().unwrap_or_default();
        let counted =
            reservation.event.usage.as_ref().and_then(|usage| usage.input_tokens).unwrap_or_default();
        self.count_towards_rate(
            &call.agent,
            0.0,
            usage.tokens().unwrap_or_default() as f64 - counted as f64,
        )?;
        self.remember_model_call(&call.agent, &usage)?;
        self.ledger.price(self.tx, Some(&mut usage)).await?;
        Ok(usage.cost.and_then(|cost| cost.as_f64()).unwrap_or_default())
    }
}
