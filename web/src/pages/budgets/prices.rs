use cynic::{MutationBuilder, QueryBuilder};
use leptos::prelude::*;

use crate::{
    api::{
        self,
        budgets::{DeletePrice, NewPrice, Price, PriceList, SetPrice},
        types::ById,
    },
    query::{Query, Submission, act},
    store::Store,
    ui::{Card, Dialog, Empty, Field, NumberInput, Table, editing::for_admins, loaded, typed_number},
};

#[component]
pub fn Prices() -> impl IntoView {
    let (store, editing) = (Store::get(), RwSignal::new(None::<[String; 3]>));
    let row = move |Price { id, model, input_per_million, output_per_million }| {
        let texts = [model.clone(), input_per_million.to_string(), output_per_million.to_string()];
        let gone = format!("{model} is now unpriced.");
        let remove = move || act(store, DeletePrice::build(ById { id: id.clone() }), gone.clone());
        view! {
            <tr>
                <td class="name">{model}</td>
                <td class="number">{input_per_million}</td>
                <td class="number">{output_per_million}</td>
                <td class="number">
                    {for_admins("Edit", move || editing.set(Some(texts.clone())))}
                    " "
                    {for_admins("Delete", remove)}
                </td>
            </tr>
        }
    };
    let list = loaded(Query::new(|| PriceList::build(())), move |PriceList { prices }| {
        if prices.nodes.is_empty() {
            return view! { <Empty title="No prices yet">"An event that gives no cost is priced from this table. A model that is not here shows as unpriced."</Empty> }.into_any();
        }
        view! { <Table headings=&["Model", "Input, per million tokens#", "Output, per million tokens#", "Actions#"]>{prices.nodes.into_iter().map(row).collect_view()}</Table> }.into_any()
    });
    let add = move || for_admins("Add a price", move || editing.set(Some(Default::default())));
    view! {
        <Card title="Prices" tools=add>{list}</Card>
        {move || editing.get().map(|texts| view! { <Edit texts close=Callback::new(move |()| editing.set(None)) /> })}
    }
}

#[component]
fn Edit(texts: [String; 3], close: Callback<()>) -> impl IntoView {
    let (store, submission, is_known) = (Store::get(), Submission::default(), !texts[0].is_empty());
    let [model, input, output] = texts.map(RwSignal::new);
    let send = move || {
        let price = NewPrice {
            model: model.get_untracked().trim().to_owned(),
            input: typed_number(input),
            output: typed_number(output),
        };
        submission.send(store, api::run(store, SetPrice::build(price)), move |_| close.run(()));
    };
    view! {
        <Dialog title="Price a model".to_owned() confirm="Set".to_owned() submission on_submit=send on_close=close>
            <Field label="Model" hint="Exactly as events spell it."><input bind:value=model readonly=is_known required /></Field>
            <Field label="A million input tokens"><NumberInput value=input /></Field>
            <Field label="A million output tokens"><NumberInput value=output /></Field>
        </Dialog>
    }
}
