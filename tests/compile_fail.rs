//! Misuse of the safe API that the compiler must reject. `TRYBUILD=overwrite` updates the expected errors.
//!
//! An early error can hide later ones, so check that a new case shows up in its `.stderr` file. Errors of
//! layout need a full build, and are doctests of `Trace`.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
