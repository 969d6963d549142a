//! The data structures of `examples/tree_walker`, in cells of this heap, of gc-arena, and in `Rc<RefCell>`.
//!
//! One macro writes the workloads for all three, so they differ only in how a cell is made and borrowed. No workload
//! leaves a cycle, which `Rc` would leak, and each collector gets a chance to run after every step.

mod support;

use std::process::ExitCode;
use std::time::Instant;

use support::Bounds;

const WORKLOADS: [&str; 4] = ["calls", "lists", "variables", "closures"];
const STEPS: usize = 20_000;
/// Operations in a step.
const ROUND: i64 = 100;
/// Items of the list that stays alive, and whose items are replaced.
const KEPT: usize = 4096;

/// Needs `Val`, `Variables`, `Closure`, `Cx`, and the macros `new`, `read` and `write`.
macro_rules! workloads {
    () => {
        const NAMES: [&str; 4] = ["n", "acc", "list", "step"];

        fn scope<'m>(cx: Cx<'m>, parent: Option<Env<'m>>, values: &[Val<'m>]) -> Env<'m> {
            new!(cx, Variables { names: NAMES.into_iter().zip(values.iter().cloned()).collect(), parent })
        }

        fn look_up<'m>(cx: Cx<'m>, env: &Env<'m>, name: &str) -> Val<'m> {
            let variables = read!(cx, env);
            match variables.names.get(name) {
                Some(value) => value.clone(),
                None => look_up(cx, variables.parent.as_ref().expect("it is defined"), name),
            }
        }

        fn number<'m>(cx: Cx<'m>, value: &Val<'m>) -> i64 {
            match value {
                Val::Int(int) => *int,
                Val::List(list) => read!(cx, list).iter().map(|item| number(cx, item)).sum(),
                Val::Closure(closure) => read!(cx, closure).code,
            }
        }

        fn globals(cx: Cx<'_>) -> Env<'_> {
            let kept = Val::List(new!(cx, vec![Val::Int(0); crate::KEPT]));
            scope(cx, None, &[Val::Int(0), Val::Int(0), kept, Val::Int(3)])
        }

        /// Returns a checksum.
        fn step<'m>(cx: Cx<'m>, globals: &Env<'m>, workload: usize, step: usize) -> i64 {
            let Val::List(kept) = look_up(cx, globals, "list") else { unreachable!() };
            let keep = |value, n: i64| {
                let index = (step * 31 + n as usize * 977) % crate::KEPT;
                let before = std::mem::replace(&mut write!(cx, kept)[index], value);
                number(cx, &before)
            };
            let operate = |n: i64| match workload {
                // A call makes a scope for its arguments, and reads one of them and a global.
                0 => {
                    let env = scope(cx, Some(globals.clone()), &[Val::Int(n), Val::Int(1)]);
                    number(cx, &look_up(cx, &env, "n")) + number(cx, &look_up(cx, &env, "step"))
                }
                // A list in a list. One in ten is kept for a while.
                1 => {
                    let inner = Val::List(new!(cx, vec![Val::Int(n), Val::Int(2)]));
                    let outer = Val::List(new!(cx, vec![inner, Val::Int(1)]));
                    if n % 10 == 0 { keep(outer, n) } else { number(cx, &outer) }
                }
                2 => {
                    let sum = (number(cx, &look_up(cx, globals, "acc")) + n) % 1000;
                    write!(cx, globals).names.insert("acc", Val::Int(sum));
                    sum
                }
                // A closure, which owns nothing outside its cell. One in ten is kept for a while.
                _ => {
                    let closure = Val::Closure(new!(cx, Closure { code: n, env: captured(cx, globals) }));
                    if n % 10 == 0 { keep(closure, n) } else { number(cx, std::hint::black_box(&closure)) }
                }
            };
            (0..crate::ROUND).map(operate).sum()
        }

        /// Not the globals themselves, which would make a cycle.
        fn captured<'m>(cx: Cx<'m>, globals: &Env<'m>) -> Option<Env<'m>> {
            read!(cx, globals).parent.clone()
        }
    };
}

mod coppice {
    use std::collections::HashMap;

    use coppice_gc::{Config, Contents, Gc, GcCell, Heap, Mutator};

    type Cx<'m> = &'m Mutator;
    type Env<'m> = Gc<'m, GcCell<Variables<'static>>>;

    #[derive(Contents, Clone, Copy)]
    enum Val<'m> {
        Int(i64),
        List(Gc<'m, GcCell<Vec<Val<'static>>>>),
        Closure(Gc<'m, GcCell<Closure<'static>>>),
    }

    #[derive(Contents)]
    struct Variables<'m> {
        names: HashMap<&'static str, Val<'m>>,
        parent: Option<Env<'m>>,
    }

    #[derive(Contents)]
    struct Closure<'m> {
        code: i64,
        env: Option<Env<'m>>,
    }

    macro_rules! new {
        ($cx:expr, $value:expr) => {
            $cx.alloc_cell($value).expect("room")
        };
    }
    macro_rules! read {
        ($cx:expr, $cell:expr) => {
            $cell.borrow($cx)
        };
    }
    macro_rules! write {
        ($cx:expr, $cell:expr) => {
            $cell.borrow_mut($cx)
        };
    }
    workloads!();

    pub fn run(workload: usize) -> i64 {
        Heap::new(Config::default()).expect("a heap").enter(|m| {
            let root = m.root(globals(m));
            let each = |number| {
                m.safepoint();
                step(m, &root.get(m), workload, number)
            };
            (0..crate::STEPS).map(each).sum()
        })
    }
}

mod arena {
    use std::collections::HashMap;

    use gc_arena::{Arena, Collect, Gc, Mutation, RefLock, Rootable};

    type Cx<'m> = &'m Mutation<'m>;
    type Env<'m> = Gc<'m, RefLock<Variables<'m>>>;

    #[derive(Collect, Clone, Copy)]
    #[collect(no_drop)]
    enum Val<'m> {
        Int(i64),
        List(Gc<'m, RefLock<Vec<Val<'m>>>>),
        Closure(Gc<'m, RefLock<Closure<'m>>>),
    }

    #[derive(Collect)]
    #[collect(no_drop)]
    struct Variables<'m> {
        names: HashMap<&'static str, Val<'m>>,
        parent: Option<Env<'m>>,
    }

    #[derive(Collect)]
    #[collect(no_drop)]
    struct Closure<'m> {
        code: i64,
        env: Option<Env<'m>>,
    }

    macro_rules! new {
        ($cx:expr, $value:expr) => {
            Gc::new($cx, RefLock::new($value))
        };
    }
    macro_rules! read {
        ($cx:expr, $cell:expr) => {
            ($cx, $cell.borrow()).1
        };
    }
    macro_rules! write {
        ($cx:expr, $cell:expr) => {
            $cell.borrow_mut($cx)
        };
    }
    workloads!();

    pub fn run(workload: usize) -> i64 {
        let mut arena = Arena::<Rootable![Env<'_>]>::new(globals);
        let each = |number| {
            arena.collect_debt();
            arena.mutate(|cx, root| step(cx, root, workload, number))
        };
        (0..crate::STEPS).map(each).sum()
    }
}

mod counted {
    use std::cell::RefCell;
    use std::collections::HashMap;
    use std::marker::PhantomData;
    use std::rc::Rc;

    type Cx<'m> = PhantomData<&'m ()>;
    type Env<'m> = Rc<RefCell<Variables<'m>>>;

    #[derive(Clone)]
    enum Val<'m> {
        Int(i64),
        List(Rc<RefCell<Vec<Val<'m>>>>),
        Closure(Rc<RefCell<Closure<'m>>>),
    }

    struct Variables<'m> {
        names: HashMap<&'m str, Val<'m>>,
        parent: Option<Env<'m>>,
    }

    struct Closure<'m> {
        code: i64,
        #[expect(dead_code, reason = "it is only kept alive")]
        env: Option<Env<'m>>,
    }

    macro_rules! new {
        ($cx:expr, $value:expr) => {
            ($cx, Rc::new(RefCell::new($value))).1
        };
    }
    macro_rules! read {
        ($cx:expr, $cell:expr) => {
            ($cx, $cell.borrow()).1
        };
    }
    macro_rules! write {
        ($cx:expr, $cell:expr) => {
            ($cx, $cell.borrow_mut()).1
        };
    }
    workloads!();

    pub fn run(workload: usize) -> i64 {
        let root = globals(PhantomData);
        (0..crate::STEPS).map(|number| step(PhantomData, &root, workload, number)).sum()
    }
}

fn main() -> ExitCode {
    let (mut bounds, mut means) = (Bounds::default(), [1.0_f64; 2]);
    for (workload, name) in WORKLOADS.into_iter().enumerate() {
        // The best of runs that take turns, so that a busy moment hits all.
        let mut least = [f64::MAX; 3];
        for _ in 0..5 {
            let sums = Vec::from_iter([coppice::run, arena::run, counted::run].iter().zip(&mut least).map(
                |(run, least)| {
                    let (started, sum) = (Instant::now(), run(workload));
                    *least = least.min(started.elapsed().as_nanos() as f64 / (STEPS as f64 * ROUND as f64));
                    sum
                },
            ));
            assert_eq!(sums, [sums[0]; 3], "they disagree on {name}");
        }
        let [ours, arena, counted] = least;
        println!("{name:<10} {ours:6.1} ns here, {arena:6.1} in gc-arena, {counted:6.1} in Rc<RefCell>");
        means = [means[0] * ours / arena, means[1] * ours / counted];
    }
    for (mean, other) in means.into_iter().zip(["gc-arena", "Rc<RefCell>"]) {
        bounds.at_most(
            &format!("time over that of {other}, geometric mean"),
            mean.powf(1.0 / WORKLOADS.len() as f64),
            1.0,
        );
    }
    bounds.exit_code()
}
