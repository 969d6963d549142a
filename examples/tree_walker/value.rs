//! What a program computes with. With `Rc`, each `Shared<T>` would be an `Rc<RefCell<T>>`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use coppice_gc::{AllocError, Contents, Dyn, Gc, GcCell, Mutator, Plain};

use crate::syntax::Expr;

pub type Shared<'m, T> = Gc<'m, GcCell<T>>;

#[derive(Contents, Clone, Copy)]
pub enum Val<'m> {
    Nil,
    Int(i64),
    Str(Gc<'m, str>),
    List(Shared<'m, Vec<Val<'static>>>),
    Map(Shared<'m, BTreeMap<String, Val<'static>>>),
    Closure(Shared<'m, Closure<'static>>),
    Native(Gc<'m, Dyn<dyn Native>>),
    Generator(Shared<'m, Generator<'static>>),
}

pub type Env = GcCell<Variables<'static>>;

#[derive(Contents)]
pub struct Variables<'m> {
    pub names: HashMap<Arc<str>, Val<'m>>,
    pub parent: Option<Gc<'m, Env>>,
}

#[derive(Contents, Clone)]
pub struct Closure<'m> {
    /// The whole `lambda` form.
    pub form: Arc<[Expr]>,
    pub env: Gc<'m, Env>,
}

/// A suspended body. Its stack belongs to it, so both die together.
#[derive(Contents)]
pub struct Generator<'m> {
    pub env: Gc<'m, Env>,
    /// The statements that are still to run, the next one last. Nothing while it is running.
    pub stack: Option<Vec<Plain<Expr>>>,
}

/// A function written in Rust. It may be called again if it runs out of room, so it allocates before it changes
/// anything.
pub trait Native {
    fn call<'m>(&self, m: &'m Mutator, arguments: &[Val<'m>]) -> Result<Val<'m>>;
}

#[derive(Debug, PartialEq)]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

impl From<AllocError> for Error {
    fn from(error: AllocError) -> Self {
        Self(error.to_string())
    }
}

pub fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Error(message.into()))
}

impl Val<'_> {
    pub fn is_true(self) -> bool {
        !matches!(self, Self::Nil)
    }

    /// Shows lists and maps down to `depth`, since they may be cyclic.
    pub fn show(self, m: &Mutator, depth: usize) -> String {
        let join = |parts: Vec<String>| parts.join(" ");
        match self {
            Self::Nil => "nil".into(),
            Self::Int(int) => int.to_string(),
            Self::Str(text) => text.to_string(),
            Self::List(_) | Self::Map(_) if depth == 0 => "...".into(),
            // Each is copied out, so that no two cells are ever borrowed at once.
            Self::List(list) => {
                let items = list.borrow(m).clone();
                format!("[{}]", join(items.iter().map(|item| item.show(m, depth - 1)).collect()))
            }
            Self::Map(map) => {
                let entries = map.borrow(m).clone().into_iter();
                format!(
                    "{{{}}}",
                    join(entries.map(|(key, value)| format!("{key}:{}", value.show(m, depth - 1))).collect())
                )
            }
            Self::Closure(_) | Self::Native(_) => "<function>".into(),
            Self::Generator(_) => "<generator>".into(),
        }
    }
}
