//! `#[derive(Trace)]` for `coppice-gc`, which re-exports and documents it.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Generics, Ident, Member, Meta, Type, parse_quote};

/// Implements `Trace`, and defines the type's initializer.
#[proc_macro_derive(Trace, attributes(trace))]
pub fn derive_trace(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(syn::parse_macro_input!(input as DeriveInput)).unwrap_or_else(Error::into_compile_error).into()
}

/// A struct, or one variant of an enum.
struct Shape {
    /// `::Variant`, or nothing.
    suffix: TokenStream,
    /// `Variant.`, or nothing.
    prefix: String,
    fields: Vec<(Member, Type)>,
}

impl Shape {
    fn new(variant: Option<&Ident>, fields: &Fields) -> Self {
        Self {
            suffix: variant.map(|variant| quote!(::#variant)).unwrap_or_default(),
            prefix: variant.map(|variant| format!("{}.", variant.unraw())).unwrap_or_default(),
            fields: fields.members().zip(fields.iter().map(|field| field.ty.clone())).collect(),
        }
    }

    /// What diagnostics call the fields.
    fn labels(&self) -> impl Iterator<Item = String> {
        self.fields.iter().map(|(member, _)| match member {
            Member::Named(name) => format!("{}{}", self.prefix, name.unraw()),
            Member::Unnamed(position) => format!("{}{}", self.prefix, position.index),
        })
    }

    /// A pattern or a literal that gives each field what `value` makes of its binding.
    fn build(&self, name: &Ident, value: impl Fn(Ident) -> TokenStream) -> TokenStream {
        let (suffix, members) = (&self.suffix, self.fields.iter().map(|(member, _)| member));
        let values = self.bindings().map(value);
        quote!(#name #suffix { #(#members: #values),* })
    }

    fn bindings(&self) -> impl Iterator<Item = Ident> {
        (0..self.fields.len()).map(|index| format_ident!("__field{index}", span = Span::mixed_site()))
    }
}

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

/// `path`, placed at `span`, so that an error in a field's type is reported there.
fn respan(path: &syn::Path, span: Span) -> TokenStream {
    let place = |mut token: TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    path.to_token_stream().into_iter().map(place).collect()
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return Err(Error::new(
            lifetime.span(),
            "an object cannot borrow; refer to other objects with `Field`",
        ));
    }
    let Options { finalize, gc } = &Options::of(&input)?;
    let (name, declared) = (input.ident.clone(), input.generics.clone());
    let (plain_impl, arguments, plain_bounds) = declared.split_for_impl();
    ReplaceSelf(parse_quote!(#name #arguments)).visit_derive_input_mut(&mut input);
    let shapes: Vec<_> = match &input.data {
        Data::Struct(data) => vec![Shape::new(None, &data.fields)],
        Data::Enum(data) => data
            .variants
            .iter()
            .map(|syn::Variant { ident, fields, .. }| Shape::new(Some(ident), fields))
            .collect(),
        Data::Union(data) => return Err(Error::new(data.union_token.span, "a union cannot be traced")),
    };
    let fields = || shapes.iter().flat_map(|shape| &shape.fields);

    let bounds = &mut input.generics.make_where_clause().predicates;
    for syn::TypeParam { ident, .. } in declared.type_params() {
        bounds.push(parse_quote!(#ident: 'static));
    }
    for (_, ty) in fields().filter(|(_, ty)| mentions_a_parameter(ty.to_token_stream(), &declared)) {
        bounds.push(parse_quote!(#ty: #gc::Trace));
    }
    let (trace_impl, _, bounds) = input.generics.split_for_impl();

    let slots = fields().map(|(member, ty)| {
        let gc = respan(gc, ty.span());
        let part = quote_spanned!(ty.span()=> <#ty as #gc::Trace>::SLOTS);
        match input.data {
            Data::Struct(_) => quote!(.with(#part, ::core::mem::offset_of!(Self, #member))),
            _ => quote!(.with_variant(#part)),
        }
    });
    let field_types = fields().map(|(_, ty)| ty);
    let trace_arms = shapes.iter().map(|shape| {
        let (pattern, bindings) = (shape.build(&name, |binding| quote!(ref #binding)), shape.bindings());
        let types = shape.fields.iter().map(|(_, ty)| ty);
        // Each field must be exactly what `SLOTS` took it for, even if a later attribute has changed it.
        // The raw pointer checks that, where a reference would coerce through `Deref`.
        quote!(#pattern => { #(
            let _: *const #types = &raw const *#bindings;
            <#types as #gc::Trace>::trace(#bindings, __tracer);
        )* })
    });
    let drop_arms = shapes.iter().map(|shape| {
        let (pattern, bindings) = (shape.build(&name, |binding| quote!(ref #binding)), shape.bindings());
        let types = shape.fields.iter().map(|(_, ty)| ty);
        quote!(#pattern => false #(|| <#types as #gc::Trace>::has_drop(#bindings))*)
    });
    let named_arms = shapes.iter().map(|shape| {
        let (pattern, bindings) = (shape.build(&name, |binding| quote!(ref #binding)), shape.bindings());
        let (types, labels) = (shape.fields.iter().map(|(_, ty)| ty), shape.labels());
        quote!(#pattern => { #(
            <#types as #gc::Trace>::trace_named(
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
    let init_has_no_drop = has_fields.then(
        || quote!(impl #init_impl TracedTypesCannotImplementDrop for #init_name #init_arguments #bounds {}),
    );

    Ok(quote! {
        #definition

        const _: () = {
            #[automatically_derived]
            unsafe impl #trace_impl #gc::Trace for #name #arguments #bounds {
                type Init<'m> = #init_name #init_arguments;
                const SLOTS: #gc::__private::Slots = #gc::__private::Slots::NONE #(#slots)*;
                const ONLY_FREES: bool = true #(&& <#field_types as #gc::Trace>::ONLY_FREES)*;
                #finalizer

                #[inline]
                fn trace(&self, __tracer: &mut #gc::raw::Tracer<'_>) {
                    match *self { #(#trace_arms)* }
                }

                #[inline(always)]
                fn has_drop(&self) -> bool {
                    match *self { #(#drop_arms),* }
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
        };

        // A block of its own, so that the trait's name cannot change what a field's type means above.
        const _: () = {
            // `Drop` code could follow the fields of a dead object. An initializer's could panic between an
            // object's header and its fields. These impls conflict if there is any.
            #[allow(dead_code)]
            trait TracedTypesCannotImplementDrop {}
            #[allow(drop_bounds)]
            impl<T: ?::core::marker::Sized + ::core::ops::Drop> TracedTypesCannotImplementDrop for T {}
            impl #plain_impl TracedTypesCannotImplementDrop for #name #arguments #plain_bounds {}
            #init_has_no_drop
        };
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
    init.attrs.push(parse_quote!(#[allow(dead_code, missing_debug_implementations, clippy::all)]));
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
