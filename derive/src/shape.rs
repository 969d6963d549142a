//! What both derives need to know of a type, and write for it.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Fields, Generics, Ident, Member, Type};

/// A struct, or one variant of an enum.
pub struct Shape {
    /// `::Variant`, or nothing.
    suffix: TokenStream,
    /// `Variant.`, or nothing.
    prefix: String,
    pub fields: Vec<(Member, Type)>,
}

impl Shape {
    pub fn all_of(input: &DeriveInput) -> syn::Result<Vec<Self>> {
        match &input.data {
            Data::Struct(data) => Ok(vec![Self::new(None, &data.fields)]),
            Data::Enum(data) => {
                Ok(data.variants.iter().map(|it| Self::new(Some(&it.ident), &it.fields)).collect())
            }
            Data::Union(data) => Err(Error::new(data.union_token.span, "a union cannot be traced")),
        }
    }

    fn new(variant: Option<&Ident>, fields: &Fields) -> Self {
        Self {
            suffix: variant.map(|variant| quote!(::#variant)).unwrap_or_default(),
            prefix: variant.map(|variant| format!("{}.", variant.unraw())).unwrap_or_default(),
            fields: fields.members().zip(fields.iter().map(|field| field.ty.clone())).collect(),
        }
    }

    /// What diagnostics call the fields.
    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.fields.iter().map(|(member, _)| match member {
            Member::Named(name) => format!("{}{}", self.prefix, name.unraw()),
            Member::Unnamed(position) => format!("{}{}", self.prefix, position.index),
        })
    }

    /// A pattern or a literal that gives each field what `value` makes of its binding.
    pub fn build(&self, name: &Ident, value: impl Fn(Ident) -> TokenStream) -> TokenStream {
        let (suffix, members) = (&self.suffix, self.fields.iter().map(|(member, _)| member));
        let values = self.bindings().map(value);
        quote!(#name #suffix { #(#members: #values),* })
    }

    pub fn bindings(&self) -> impl Iterator<Item = Ident> {
        (0..self.fields.len()).map(|index| format_ident!("__field{index}", span = Span::mixed_site()))
    }
}

/// `path`, placed at `span`, so that an error in a field's type is reported there.
pub fn respan(path: &syn::Path, span: Span) -> TokenStream {
    let place = |mut token: TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    path.to_token_stream().into_iter().map(place).collect()
}

/// `Drop` code could follow the references of a dead object. These impls conflict if one of the types has any.
pub fn forbid_drop(types: &[(&Ident, &Generics)]) -> TokenStream {
    let impls = types.iter().map(|(name, generics)| {
        let (parameters, arguments, bounds) = generics.split_for_impl();
        quote!(impl #parameters TracedTypesCannotImplementDrop for #name #arguments #bounds {})
    });
    // A block of its own, so that the trait's name cannot change what a field's type means.
    quote! {
        const _: () = {
            #[allow(dead_code)]
            trait TracedTypesCannotImplementDrop {}
            #[allow(drop_bounds)]
            impl<T: ?::core::marker::Sized + ::core::ops::Drop> TracedTypesCannotImplementDrop for T {}
            #(#impls)*
        };
    }
}
