//! If any of these could be shortened, a `Special` could be stored and then read as a `General`.

use coppice_gc::{Field, Gc, GcVec, Local, Root, RootStack, Var};

type General = for<'a> fn(&'a u8);
type Special = fn(&'static u8);

fn field(it: &Field<General>) -> &Field<Special> {
    it
}

fn gc(it: Gc<'_, General>) -> Gc<'_, Special> {
    it
}

fn vec(it: &GcVec<General>) -> &GcVec<Special> {
    it
}

fn root(it: Root<General>) -> Root<Special> {
    it
}

fn root_the_other_way(it: Root<Special>) -> Root<General> {
    it
}

fn root_stack(it: RootStack<General>) -> RootStack<Special> {
    it
}

fn var(it: Var<'_, General>) -> Var<'_, Special> {
    it
}

fn local(it: Local<'_, General>) -> Local<'_, Special> {
    it
}

fn alias(it: coppice_gc::Alias<General>) -> coppice_gc::Alias<Special> {
    it
}

fn main() {}
