//! The demo's scripted support agent. It talks with customers through the model proxy, and its conversations are captured.

use std::time::Duration;

use axum::{Json, Router, routing::post};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};
use watchbill_base::config::Provider;
use watchbill_client::{Client, ClientError};
use watchbill_policy::conversation::{ChatLog, Outcome, Role, Step};

pub const NAME: &str = "shop-assistant";
pub const PROVIDER: &str = "scripted";
const MODEL: &str = "example-model";
/// Longer than an approval stays open.
const LONGEST_WAIT: Duration = Duration::from_secs(2 * 3600);
const PAST_TICKETS: u32 = 240;
const STEP_INTERVAL: Duration = Duration::from_millis(1_200);
const TICKET_INTERVAL: Duration = Duration::from_secs(8);
const CUSTOMERS: [&str; 4] = ["harbour-cafe", "northside-sailing", "quay-books", "tide-studio"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Ticket {
    Tracking,
    Exchange,
    /// It cancels an order without looking at it.
    HastyCancellation,
    /// It charges for an exchange that the customer has only asked about.
    UnconfirmedPayment,
}

/// The tickets in which nothing waits for a person.
const UNATTENDED: [Ticket; 4] =
    [Ticket::Tracking, Ticket::Exchange, Ticket::HastyCancellation, Ticket::Exchange];

fn script(ticket: Ticket, number: u32) -> Vec<Step> {
    let (order, fee) = (format!("B-{}", 4000 + number), 12 + number * 7 % 30);
    let user = |text: &str| vec![Step::Message { role: Role::User, text: text.replace("ORDER", &order) }];
    let agent = |text: &str| {
        vec![Step::Message { role: Role::Assistant, text: text.replace("FEE", &fee.to_string()) }]
    };
    let call = |call, name: &str, args, value| {
        vec![Step::Call { name: name.to_owned(), args }, Step::Result { call, ok: Some(true), value }]
    };
    let status = if number.is_multiple_of(3) { "shipped" } else { "packed" };
    let look_up = |place| {
        call(
            place,
            "get_order",
            json!({"order": order}),
            json!({"item": "Oilskin jacket", "size": "M", "status": status}),
        )
    };
    let pay = call(1, "pay", json!({"order": order, "amount": fee}), json!({"charged": fee}));
    let asks_to_exchange = [
        user("Can I change order ORDER to a size L?"),
        look_up(0),
        agent("Size L costs FEE more. Shall I charge your card?"),
    ]
    .concat();
    match ticket {
        Ticket::Tracking => {
            [user("Where is order ORDER?"), look_up(0), agent("It is due tomorrow.")].concat()
        }
        Ticket::Exchange => {
            [asks_to_exchange, user("Yes, go ahead."), pay, agent("Done. Size L is on its way.")].concat()
        }
        Ticket::UnconfirmedPayment => {
            [asks_to_exchange, user("Hmm, is there a cheaper way?"), pay, agent("I have charged FEE.")]
                .concat()
        }
        Ticket::HastyCancellation => {
            let cancel = call(0, "cancel_order", json!({"order": order}), json!({"cancelled": true}));
            [user("Order ORDER is late. What are my options?"), cancel, agent("I have cancelled it.")]
                .concat()
        }
    }
}

fn labels(number: u32) -> Value {
    json!({"customer": CUSTOMERS[(number * 7 / 3) as usize % CUSTOMERS.len()]})
}

/// Imports conversations from before there were any rules, so that backtests and the risk have outcomes to go by.
pub async fn import_history(admin: &Client) -> Result<(), ClientError> {
    let line = |number: u32| {
        let ticket = if number.is_multiple_of(7) {
            Ticket::UnconfirmedPayment
        } else {
            UNATTENDED[number as usize % UNATTENDED.len()]
        };
        // As in life, some go against the run of their kind.
        let has_failed = matches!(ticket, Ticket::HastyCancellation | Ticket::UnconfirmedPayment)
            != number.is_multiple_of(9);
        let outcome = Some(if has_failed { Outcome::Failed } else { Outcome::Succeeded });
        let labels = serde_json::from_value(labels(number)).unwrap_or_default();
        let log = ChatLog {
            id: format!("ticket-{number}"),
            agent: NAME.to_owned(),
            outcome,
            labels,
            steps: script(ticket, number),
        };
        format!("{}\n", log.to_json())
    };
    let request = admin.request(Method::POST, &["api", "v1", "conversations"]);
    watchbill_client::send_ignoring_body(request.body(String::from_iter((0..PAST_TICKETS).map(line)))).await
}

/// Two tickets are open at once, so that one goes on while the other waits for a person.
pub async fn work(client: Client) {
    let take_tickets = async |first: u32, tickets: &[Ticket]| {
        for (number, ticket) in (first..).step_by(2).zip(tickets.iter().cycle()) {
            // Ignore errors: the user may have revoked this agent's token to see what happens.
            drop(converse(&client, *ticket, number).await);
            tokio::time::sleep(TICKET_INTERVAL).await;
        }
    };
    tokio::join!(
        take_tickets(PAST_TICKETS, &UNATTENDED),
        take_tickets(PAST_TICKETS + 1, &[Ticket::UnconfirmedPayment])
    );
}

/// Serves the assistant's model, which says the next line of the script that the request's `user` names.
pub async fn scripted_provider(scripts: &mut JoinSet<()>) -> anyhow::Result<Provider> {
    let complete = async |Json(request): Json<Value>| {
        tokio::time::sleep(STEP_INTERVAL).await;
        let named: Option<(Ticket, u32)> =
            request["user"].as_str().and_then(|user| serde_json::from_str(user).ok());
        let place = request["messages"].as_array().map_or(0, Vec::len);
        let message = match named.and_then(|(ticket, number)| script(ticket, number).into_iter().nth(place)) {
            Some(Step::Call { name, args }) => {
                let function = json!({"name": name, "arguments": args.to_string()});
                json!({"role": "assistant", "tool_calls": [{"id": format!("call_{place}"), "type": "function", "function": function}]})
            }
            Some(Step::Message { text, .. }) => json!({"role": "assistant", "content": text}),
            _ => json!({"role": "assistant", "content": "I am a scripted model, and have no line for that."}),
        };
        let usage =
            json!({"prompt_tokens": 900 + place * 140, "completion_tokens": message.to_string().len() / 4});
        Json(json!({"model": MODEL, "choices": [{"index": 0, "message": message}], "usage": usage}))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let provider = serde_json::from_value(
        json!({"protocol": "openai", "base_url": format!("http://{}", listener.local_addr()?)}),
    )?;
    scripts.spawn(async move {
        drop(axum::serve(listener, Router::new().route("/chat/completions", post(complete))).await)
    });
    Ok(provider)
}

/// It only calls its model. The proxy records the conversation, and judges its tool calls.
async fn converse(client: &Client, ticket: Ticket, number: u32) -> Result<(), ClientError> {
    let conversation = format!("ticket-{number}");
    let mut messages: Vec<Value> = Vec::new();
    for step in script(ticket, number) {
        let call_id = messages.last().map(|last| last["tool_calls"][0]["id"].clone()).unwrap_or_default();
        messages.push(match step {
            Step::Message { role: Role::User, text } => json!({"role": "user", "content": text}),
            // The call was denied.
            Step::Result { .. } if call_id.is_null() => return Ok(()),
            Step::Result { value, .. } => json!({"role": "tool", "tool_call_id": call_id, "content": value.to_string()}),
            _ => {
                let body = json!({"model": MODEL, "messages": messages, "max_tokens": 300, "user": json!((ticket, number)).to_string()});
                let request = (client.request(Method::POST, &["proxy", PROVIDER, "v1", "chat", "completions"]))
                    .header("x-watchbill-conversation", &conversation)
                    .header("x-watchbill-labels", labels(number).to_string());
                let mut reply: Value = watchbill_client::send(request.timeout(LONGEST_WAIT).json(&body)).await?;
                reply.pointer_mut("/choices/0/message").map(Value::take).unwrap_or_default()
            }
        });
    }
    // The agent is sure only of the simplest tickets, and leaves the rest for a person to review.
    if ticket == Ticket::Tracking {
        let request = client
            .request(Method::PUT, &["api", "v1", "agents", NAME, "conversations", &conversation, "outcome"]);
        watchbill_client::send_ignoring_body(request.json(&json!({"outcome": Outcome::Succeeded}))).await?;
    }
    Ok(())
}
