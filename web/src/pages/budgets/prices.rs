//! The table of model prices, and its dialogs.

use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;
use serde_json::json;

use crate::{
    api::{
        self,
        budgets::{DeletePrice, NewPrice, Price, PriceInput, PriceList, Pricing, SetPrice},
        types::{ById, EditVersion},
    },
    format::exact_money,
    query::Query,
    ui::{
        Card,
        Control::*,
        Setting, SettingsForm, Table,
        editing::{Editing, Editor, confirm_removal, form_dialog, server_admin_button, server_row_actions},
        when_loaded,
    },
};

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting("model", "Model", Required, "As events spell it. It also covers the model’s dated versions."),
    Setting("inputPerMillion", "A million input tokens", RequiredNumber, ""),
    Setting("outputPerMillion", "A million output tokens", RequiredNumber, ""),
    Setting("cacheReadPerMillion", "A million read from a cache", Number, "Optional."),
    Setting("cacheWritePerMillion", "A million written to a cache", Number, "Optional."),
];

#[component]
pub fn Prices() -> impl IntoView {
    let editor: Editor<Price> = RwSignal::new(None);
    let close = Callback::new(move |()| editor.set(None));
    let row = move |price: Price| {
        view! {
            <tr>
                <td class="name">{price.model.clone()}</td>
                <td class="number">{exact_money(price.input_per_million)}</td>
                <td class="number">{exact_money(price.output_per_million)}</td>
                <td class="number">{price.cache_read_per_million.map(exact_money)}</td>
                <td class="number">{price.cache_write_per_million.map(exact_money)}</td>
                <td class="number">{server_row_actions(editor, &price)}</td>
            </tr>
        }
    };
    let list = when_loaded(Query::new(|| PriceList::build(())), move |PriceList { prices, pricing }| {
        let Pricing { currency, fallback } = pricing;
        let about = format!(
            "Prices are in {currency} for a million tokens. List prices of well-known models are built in, and one that you add goes first. \
             Any other model is estimated at {} in and {} out.",
            exact_money(fallback.input_per_million),
            exact_money(fallback.output_per_million)
        );
        let headings = &["Model", "Input#", "Output#", "Cache read#", "Cache write#", "Actions#"];
        view! {
            {(!prices.nodes.is_empty()).then(|| view! { <Table headings>{prices.nodes.into_iter().map(row).collect_view()}</Table> })}
            <p class="footnote">{about}</p>
        }
    });
    let dialog = move || {
        editor.get().map(|editing| match editing {
            Editing::New => edit(None, close),
            Editing::Change(known) => edit(Some(known), close),
            Editing::Remove(Price { id, model, .. }) => confirm_removal(
                format!("Delete the price of {model}?"),
                "Its later calls are counted at its list price, or estimated if it has none.",
                close,
                move |store| api::run(store, DeletePrice::build(ById { id: id.clone() })),
            ),
        })
    };
    view! { <Card title="Prices" tools=move || server_admin_button("Add a price", move || editor.set(Some(Editing::New)))>{list}</Card> {dialog} }
}

fn edit(known: Option<Price>, close: Callback<()>) -> AnyView {
    let (title, settings) = match &known {
        Some(known) => (format!("Price {}", known.model), &SETTINGS[1..]),
        None => ("Price a model".to_owned(), SETTINGS),
    };
    let initial = json!(known);
    let save = move |store, form: SettingsForm| {
        let input = PriceInput {
            model: known.as_ref().map_or_else(|| form.line("model"), |known| known.model.clone()),
            input_per_million: form.number("inputPerMillion").unwrap_or_default(),
            output_per_million: form.number("outputPerMillion").unwrap_or_default(),
            cache_read_per_million: form.number("cacheReadPerMillion"),
            cache_write_per_million: form.number("cacheWritePerMillion"),
        };
        let based_on = Some(EditVersion::of(known.as_ref().map(|known| &known.edit_version)));
        api::run(store, SetPrice::build(NewPrice { input, based_on }))
    };
    form_dialog((title, "Set"), (settings, initial), close, save, drop)
}
