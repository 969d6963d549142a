//! `#[derive(Contents)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, Error, GenericParam, Generics, Ident, TypeParamBound, WherePredicate, parse_quote};

use crate::shape::{Shape, forbid_drop, respan};

/// Such a parameter can hold no reference that lasts less, so it is the same for every lifetime.
fn is_static(generics: &Generics, name: &Ident) -> bool {
    let inline = generics.type_params().filter(|it| it.ident == *name).flat_map(|it| &it.bounds);
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let later = predicates.filter_map(|predicate| match predicate {
        WherePredicate::Type(it) if matches!(&it.bounded_ty, syn::Type::Path(ty) if ty.qself.is_none() && ty.path.is_ident(name)) => Some(&it.bounds),
        _ => None,
    });
    inline
        .chain(later.flatten())
        .any(|bound| matches!(bound, TypeParamBound::Lifetime(it) if it.ident == "static"))
}

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    if let Some(second) = input.generics.lifetimes().nth(1) {
        return Err(Error::new(
            second.span(),
            "contents have at most one lifetime, which all their references share",
        ));
    }
    let mut gc: syn::Path = parse_quote!(::coppice_gc);
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("contents")) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("crate") {
                return Err(option.error("the only option is `crate = path`"));
            }
            gc = option.value()?.call(syn::Path::parse_mod_style)?;
            Ok(())
        })?;
    }
    let (name, shapes, mut generics) = (&input.ident, Shape::all_of(input)?, input.generics.clone());
    let arguments = Vec::from_iter(input.generics.params.iter().map(|parameter| match parameter {
        GenericParam::Lifetime(_) => quote!('__m),
        GenericParam::Type(syn::TypeParam { ident, .. }) if !is_static(&input.generics, ident) => {
            generics.make_where_clause().predicates.push(parse_quote!(#ident: #gc::Contents));
            quote!(<#ident as #gc::Contents>::At<'__m>)
        }
        GenericParam::Type(syn::TypeParam { ident, .. })
        | GenericParam::Const(syn::ConstParam { ident, .. }) => {
            quote!(#ident)
        }
    }));
    // Each names the field's type in the same way and place, so that a wrong one is reported once.
    let item = |ty: &syn::Type, item: TokenStream| {
        let gc = respan(&gc, ty.span());
        quote_spanned!(ty.span()=> <#ty as #gc::Contents>::#item)
    };
    let for_each_field = |method: TokenStream| {
        let arms = shapes.iter().map(|shape| {
            let (pattern, bindings) = (shape.build(name, |binding| quote!(ref #binding)), shape.bindings());
            let types = shape.fields.iter().map(|(_, ty)| ty);
            let calls = types.clone().map(|ty| item(ty, method.clone()));
            // The raw pointer checks that the field still has this type, where a reference would coerce.
            quote!(#pattern => { #(
                let _: *const #types = &raw const *#bindings;
                #calls(#bindings, __visitor);
            )* })
        });
        quote!(match *self { #(#arms)* })
    };
    let (visit, measure) = (for_each_field(quote!(visit)), for_each_field(quote!(measure)));
    let frees = shapes.iter().flat_map(|shape| &shape.fields).map(|(_, ty)| item(ty, quote!(ONLY_FREES)));
    let (parameters, own_arguments, bounds) = generics.split_for_impl();
    let no_drop = forbid_drop(&[(name, &input.generics)]);
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters #gc::Contents for #name #own_arguments #bounds {
            type At<'__m> = #name<#(#arguments),*>;
            const ONLY_FREES: bool = true #(&& #frees)*;

            #[inline]
            fn visit(&self, __visitor: &mut impl ::core::ops::FnMut(#gc::raw::Slot)) {
                #visit
            }

            #[inline]
            fn measure(&self, __visitor: &mut #gc::__private::Owned) {
                #measure
            }
        }

        #no_drop
    })
}
