use coppice_gc::{CollectionKind, Config, Heap};

use crate::eval::Interpreter;
use crate::value::fail;
use crate::{DEMO, natives, syntax};

/// Runs `test` with default settings, and verified under stress.
fn each_heap(test: impl Fn(&Interpreter)) {
    let (tokio, plain) = (tokio::runtime::Runtime::new().unwrap(), Config::default().ignore_env());
    let verified = plain.clone().max_heap(16 << 20).verify(true);
    for config in [plain, verified.clone().stress(1), verified.stress(7)] {
        test(&Interpreter { heap: Heap::new(config).unwrap(), tokio: tokio.handle().clone() });
    }
}

#[test]
fn programs_give_their_values() {
    let programs = [
        ("(define fib (lambda (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))) (fib 8)", "21"),
        ("(* 3037000499 3037000499) ; needs 63 bits", "9223372030926249001"),
        ("(define count ((lambda (n) (lambda () (set n (+ n 1)) n)) 0)) (count) (list (count) (count))", "[2 3]"),
        ("(define all (list 'a)) (push all all) (len (get (get all 1) 1))", "2"),
        ("(define table (map)) (put table 'k (list 1)) (put table 'j 'v) (list (get table 'x) table)", "[nil {j:v k:[1]}]"),
        ("(define log (partial push (list 'first))) (log 'second) (log 3)", "[first second 3]"),
        (
            "(define i 0) (define g (generator (while (< i 3) (if (< i 1) (yield 'none) (do (yield i))) (set i (+ i 1)))))
             (list (next g) (next g) (next g) (next g))",
            "[none 1 2 nil]",
        ),
        (DEMO, "{high:[25 36 49 64 81] low:[0 1 4 9 16]}"),
    ];
    each_heap(|lisp| {
        programs.iter().for_each(|(source, value)| assert_eq!(lisp.run(source).as_deref(), Ok(*value)))
    });
}

#[test]
fn tasks_share_a_list_and_start_others() {
    let source = "
        (define all (list))
        (define worker (lambda (n) (generator (while (< 0 n) (push all (list n)) (set n (- n 1)) (yield n)))))
        (tasks (worker 20) (worker 20) (generator (tasks (worker 5) (worker 5))))
        (define sum 0) (define i 0)
        (while (< i (len all)) (set sum (+ sum (get (get all i) 0))) (set i (+ i 1)))
        sum";
    each_heap(|lisp| assert_eq!(lisp.run(source).as_deref(), Ok("450")));
}

#[test]
fn mistakes_are_errors() {
    let mistakes = [
        ("(+ 1 x)", "`x` is undefined"),
        ("(1 2)", "expected a function"),
        ("(tasks (generator (+ 'a 1)))", "expected two integers"),
        ("(define g (generator (next g))) (next g)", "the generator is running"),
        ("(list 1", "a `(` is never closed"),
    ];
    each_heap(|lisp| {
        mistakes.iter().for_each(|(source, message)| assert_eq!(lisp.run(source), fail(*message)))
    });
}

#[test]
fn abandoned_generators_and_cycles_through_closures_are_freed() {
    // Each call leaves an environment that holds a suspended generator, a closure and a native closure, which all lead
    // back to it.
    let program = syntax::read(
        "(define tangle (lambda ()
           (define g (generator (yield g) (yield 2)))
           (define f (lambda () f))
           (define p (partial list f))
           (next g)))
         (define i 0)
         (while (< i 30) (tangle) (set i (+ i 1)))
         (define kept (tangle))",
    );
    each_heap(|lisp| {
        lisp.heap.enter(|m| {
            m.scope(|m, scope| {
                let globals = scope.root(natives::globals(m).unwrap());
                lisp.eval(m, program.as_ref().unwrap(), globals).unwrap();
                m.collect(CollectionKind::Full);
                let census = m.census().unwrap();
                let count = |name| {
                    census
                        .types
                        .iter()
                        .filter(|it| it.name.contains(name))
                        .map(|it| it.objects)
                        .sum::<usize>()
                };
                // What `kept` leads to, and the globals with `tangle`.
                assert_eq!(["::Generator", "::Partial", "::Closure", "::Variables"].map(count), [1, 1, 2, 3]);
                assert_eq!(lisp.heap.stats().live, census.bytes);
            });
        });
    });
}
