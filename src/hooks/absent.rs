//! The test hooks of a normal build, which compile to nothing. `hooks/mod.rs` says what each is for.

// `loom-tests` compiles this file too, beside only some of its users.
#![allow(unused_macros)]

macro_rules! rare {
    ($path:ident $(, $taken:expr)?) => {
        $(let _ = false && $taken;)?
    };
}

macro_rules! fault {
    ($fault:ident) => {
        false
    };
    ($fault:ident, $consequence:expr) => {
        if false {
            $consequence
        }
    };
}

macro_rules! delay {
    ($step:ident) => {};
}

macro_rules! with_these_hooks {
    ($body:expr) => {
        $body
    };
}
