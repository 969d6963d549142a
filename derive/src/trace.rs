//! `#[derive(Trace)]`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Generics, Meta, Type, parse_quote};

use crate::shape::{Shape, forbid_drop, respan};

/// Spells `Self` out, since in the initializer it would mean the initializer.
struct ReplaceSelf(Type);

impl VisitMut for ReplaceSelf {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::Path(path) if path.qself.is_none() && path.path.is_ident("Self") => *ty = self.0.clone(),
            _ => syn::visit_mut::visit_type_mut(self, ty),
        }
    }

    /// For an array's length, such as `Self::WIDTH`.
    fn visit_expr_path_mut(&mut self, expr: &mut syn::ExprPath) {
        let segments = &expr.path.segments;
        if expr.qself.is_none() && segments.len() > 1 && segments[0].ident == "Self" {
            let (ty, rest) = (&self.0, segments.iter().skip(1));
            *expr = parse_quote!(<#ty> #(::#rest)*);
        }
        syn::visit_mut::visit_expr_path_mut(self, expr);
    }
}

fn mentions_a_parameter(tokens: TokenStream, generics: &Generics) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => generics.type_params().any(|parameter| parameter.ident == name),
        TokenTree::Group(group) => mentions_a_parameter(group.stream(), generics),
        _ => false,
    })
}

/// What the `trace` attributes ask for.
struct Options {
    finalize: bool,
    /// The path of `coppice-gc`.
    gc: syn::Path,
}

impl Options {
    fn of(input: &DeriveInput) -> syn::Result<Self> {
        let mut options = Self { finalize: false, gc: parse_quote!(::coppice_gc) };
        for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("trace")) {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("finalize") {
                    options.finalize = true;
                } else if option.path.is_ident("crate") {
                    options.gc = option.value()?.call(syn::Path::parse_mod_style)?;
                } else {
                    return Err(option.error("the options are `finalize` and `crate = path`"));
                }
                Ok(())
            })?;
        }
        Ok(options)
    }
}

pub fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return Err(Error::new(
            lifetime.span(),
            "an object cannot borrow: refer to others with `Field`, or derive `Contents` and keep this in a `GcCell`",
        ));
    }
    let Options { finalize, gc } = &Options::of(&input)?;
    let (name, declared) = (input.ident.clone(), input.generics.clone());
    let (_, arguments, _) = declared.split_for_impl();
    ReplaceSelf(parse_quote!(#name #arguments)).visit_derive_input_mut(&mut input);
    let shapes = Shape::all_of(&input)?;
    let fields = || shapes.iter().flat_map(|shape| &shape.fields);

    if let Some((_, tail)) = fields().find(|(_, ty)| matches!(ty, Type::Slice(_))) {
        return Err(Error::new_spanned(
            tail,
            "for a struct that ends in an array, remove this field and use `Tailed<Head, Element>`",
        ));
    }

    let bounds = &mut input.generics.make_where_clause().predicates;
    for syn::TypeParam { ident, .. } in declared.type_params() {
        bounds.push(parse_quote!(#ident: 'static));
    }
    for (_, ty) in fields().filter(|(_, ty)| mentions_a_parameter(ty.to_token_stream(), &declared)) {
        bounds.push(parse_quote!(#ty: #gc::Trace));
    }
    // The other fields are checked once, here. All else assumes them, under a binder that defers the check to a use. So
    // a wrong type gives one error, and not one for each place that names it.
    let others = Vec::from_iter(
        fields().map(|(_, ty)| ty).filter(|ty| !mentions_a_parameter(ty.to_token_stream(), &declared)),
    );
    let check = {
        let (parameters, _, bounds) = input.generics.split_for_impl();
        quote! {
            #[allow(dead_code, clippy::all)]
            fn check_fields #parameters() #bounds {
                #(#gc::__private::field::<#others>();)*
            }
        }
    };
    let assumed =
        others.iter().map(|ty| -> syn::WherePredicate { parse_quote!(for<'__each> #ty: #gc::Trace) });
    input.generics.make_where_clause().predicates.extend(assumed);
    let (trace_impl, _, bounds) = input.generics.split_for_impl();

    // Each names the field's type in the same way and place, so that a wrong one is reported once.
    let item = |ty: &Type, item: TokenStream| {
        let gc = respan(gc, ty.span());
        quote_spanned!(ty.span()=> <#ty as #gc::Trace>::#item)
    };
    let items = |shape: &Shape, name: TokenStream| {
        Vec::from_iter(shape.fields.iter().map(|(_, ty)| item(ty, name.clone())))
    };
    let slots = fields().map(|(member, ty)| {
        let part = item(ty, quote!(SLOTS));
        match input.data {
            Data::Struct(_) => quote!(.with(#part, ::core::mem::offset_of!(Self, #member))),
            _ => quote!(.with_variant(#part)),
        }
    });
    let frees = fields().map(|(_, ty)| item(ty, quote!(ONLY_FREES)));
    let trace_arms = shapes.iter().map(|shape| {
        let (pattern, bindings) = (shape.build(&name, |binding| quote!(ref #binding)), shape.bindings());
        let (types, calls) = (shape.fields.iter().map(|(_, ty)| ty), items(shape, quote!(trace)));
        // Each field must be exactly what `SLOTS` took it for, even if a later attribute has changed it.
        // The raw pointer checks that, where a reference would coerce through `Deref`.
        quote!(#pattern => { #(
            let _: *const #types = &raw const *#bindings;
            #calls(#bindings, __tracer);
        )* })
    });
    let drop_arms = shapes.iter().map(|shape| {
        let (pattern, bindings) = (shape.build(&name, |binding| quote!(ref #binding)), shape.bindings());
        let calls = items(shape, quote!(has_drop));
        quote!(#pattern => false #(|| #calls(#bindings))*)
    });
    let owned_arms = shapes.iter().map(|shape| {
        let (pattern, bindings) = (shape.build(&name, |binding| quote!(ref #binding)), shape.bindings());
        let calls = items(shape, quote!(owned_bytes));
        quote!(#pattern => 0 #(+ #calls(#bindings))*)
    });
    let named_arms = shapes.iter().map(|shape| {
        let (pattern, bindings) = (shape.build(&name, |binding| quote!(ref #binding)), shape.bindings());
        let (calls, labels) = (items(shape, quote!(trace_named)), shape.labels());
        quote!(#pattern => { #(
            #calls(
                #bindings, &#gc::__private::FieldPath::Member(__path, #labels), __visit);
        )* })
    });

    let has_fields = fields().next().is_some();
    let init = if has_fields { initializer(&input, gc) } else { input.clone() };
    let (init_name, (init_impl, init_arguments, _)) = (&init.ident, init.generics.split_for_impl());
    let init_arms = shapes.iter().map(|shape| {
        let pattern = shape.build(init_name, |binding| quote!(#binding));
        let value = shape.build(&name, |binding| quote!(unsafe { #gc::Init::into_target(#binding) }));
        quote!(#pattern => #value)
    });
    let definition = has_fields.then_some(&init);
    let finalizer = finalize.then(|| {
        quote! {
            const FINALIZER: ::core::option::Option<fn(&mut #gc::Mutator, #gc::Local<'_, Self>)> =
                ::core::option::Option::Some(<Self as #gc::Finalize>::finalize);
        }
    });
    // An initializer's `Drop` could panic between an object's header and its fields.
    let no_drop =
        forbid_drop(&[(&name, &declared), (init_name, &init.generics)][..1 + usize::from(has_fields)]);
    // Only a `Field` is unfit to be its own initializer, and that is not `Sync`. The binder defers the check to a use.
    let predicates = bounds.iter().flat_map(|clause| &clause.predicates);
    let own_init = has_fields.then(|| {
        quote! {
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            unsafe impl #trace_impl #gc::Init for #name #arguments
            where #(#predicates,)* for<'__any> #name #arguments: ::core::marker::Sync {
                type Target = Self;

                #[inline(always)]
                unsafe fn into_target(self) -> Self {
                    self
                }
            }
        }
    });

    Ok(quote! {
        #definition

        const _: () = {
            #[automatically_derived]
            unsafe impl #trace_impl #gc::Trace for #name #arguments #bounds {
                type Init<'m> = #init_name #init_arguments;
                const SLOTS: #gc::__private::Slots = #gc::__private::Slots::NONE #(#slots)*;
                const ONLY_FREES: bool = true #(&& #frees)*;
                #finalizer

                #[inline]
                fn trace(&self, __tracer: &mut #gc::raw::Tracer<'_>) {
                    match *self { #(#trace_arms)* }
                }

                #[inline(always)]
                fn has_drop(&self) -> bool {
                    match *self { #(#drop_arms),* }
                }

                #[inline(always)]
                fn owned_bytes(&self) -> usize {
                    match *self { #(#owned_arms),* }
                }

                #[inline]
                fn trace_named(
                    &self,
                    __path: &#gc::__private::FieldPath<'_>,
                    __visit: &mut #gc::__private::NameVisitor<'_>,
                ) {
                    match *self { #(#named_arms)* }
                }
            }

            #[automatically_derived]
            unsafe impl #init_impl #gc::Init for #init_name #init_arguments #bounds {
                type Target = #name #arguments;

                #[inline(always)]
                unsafe fn into_target(self) -> #name #arguments {
                    match self { #(#init_arms),* }
                }
            }

            #own_init
        };

        const _: () = { #check };

        #no_drop
    })
}

/// Keeps the attributes that are as true of the initializer as of the type.
fn inherit(attributes: &mut Vec<Attribute>) {
    for attribute in attributes.iter_mut() {
        // A lint that the type sets off need not fire for the initializer.
        if let Meta::List(list) = &mut attribute.meta
            && list.path.is_ident("expect")
        {
            list.path = parse_quote!(allow);
        }
    }
    attributes.retain(|attribute| {
        ["doc", "allow", "non_exhaustive"].iter().any(|name| attribute.path().is_ident(name))
    });
}

/// The same definition, with each field's type replaced by its initializer's.
fn initializer(input: &DeriveInput, gc: &syn::Path) -> DeriveInput {
    let convert = |fields: &mut Fields| {
        for syn::Field { attrs, ty, .. } in fields {
            inherit(attrs);
            let gc = respan(gc, ty.span());
            *ty = syn::parse_quote_spanned!(ty.span()=> <#ty as #gc::Trace>::Init<'m>);
        }
    };
    let mut init = input.clone();
    let doc = format!("The initial value of a [`{}`].", input.ident.unraw());
    inherit(&mut init.attrs);
    // The type's own text would repeat its doctests, but `doc(hidden)` and the like still apply.
    init.attrs.retain(|attribute| !matches!(attribute.meta, Meta::NameValue(_)));
    init.attrs.push(parse_quote!(#[doc = #doc]));
    init.attrs
        .push(parse_quote!(#[allow(dead_code, missing_debug_implementations, private_bounds, clippy::all)]));
    init.ident = format_ident!("{}Init", input.ident);
    init.generics.params.insert(0, parse_quote!('m));
    match &mut init.data {
        Data::Struct(data) => convert(&mut data.fields),
        Data::Enum(data) => {
            for variant in &mut data.variants {
                inherit(&mut variant.attrs);
                variant.discriminant = None;
                convert(&mut variant.fields);
            }
        }
        Data::Union(_) => unreachable!("`expand` rejects unions"),
    }
    init
}
