//! An attribute that keeps GraphQL resolvers quick to compile.

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::{ImplItem, ItemImpl, ReturnType, parse_macro_input, parse_quote};

/// Boxes the body of each `async fn` in an `impl` block. Put it above `#[Object]` and `#[ComplexObject]`.
///
/// async-graphql awaits resolvers inside an `async_trait` method, where the compiler cannot cache its proof that a
/// future is `Send`. It would then go through every type that an operation can reach, for each object again. A boxed
/// body is proved once, with the cache.
#[proc_macro_attribute]
pub fn boxed_resolvers(_: TokenStream, block: TokenStream) -> TokenStream {
    let mut block = parse_macro_input!(block as ItemImpl);
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item
            && method.sig.asyncness.is_some()
            && let ReturnType::Type(_, output) = &method.sig.output
        {
            let body = &method.block;
            method.block = parse_quote!({
                let body: ::std::pin::Pin<Box<dyn Future<Output = #output> + Send + '_>> = Box::pin(async move {
                    let output: #output = #body;
                    output
                });
                body.await
            });
        }
    }
    block.into_token_stream().into()
}
