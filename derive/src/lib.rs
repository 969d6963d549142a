//! The derives of `coppice-gc`, which re-exports and documents them.

mod contents;
mod shape;
mod trace;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Implements `Trace`, and defines the type's initializer.
#[proc_macro_derive(Trace, attributes(trace))]
pub fn derive_trace(input: TokenStream) -> TokenStream {
    trace::expand(parse_macro_input!(input as DeriveInput)).unwrap_or_else(Error::into_compile_error).into()
}

/// Implements `Contents`.
#[proc_macro_derive(Contents, attributes(contents))]
pub fn derive_contents(input: TokenStream) -> TokenStream {
    contents::expand(&parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}
