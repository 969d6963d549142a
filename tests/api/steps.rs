//! Steps that are retried, with the caller's errors and results.

use coppice_gc::{AllocError, Field};

use crate::common::*;

#[derive(Debug, PartialEq)]
enum Error {
    Heap(AllocError),
    Own,
}

impl From<AllocError> for Error {
    fn from(error: AllocError) -> Self {
        Self::Heap(error)
    }
}

#[test]
fn only_a_step_that_lacked_room_is_repeated() {
    with_heap(serial().max_heap(4 * MIB), |_, m| {
        let mut attempts = 0;
        while m.alloc_filled(KIB, 0_u8).is_ok() {}
        let made = m.retry_object(|m| {
            attempts += 1;
            Ok::<_, Error>(m.alloc_filled(2 * KIB, 7_u8)?)
        });
        assert_eq!((made.unwrap()[9], attempts), (7, 2));

        let own = m.retry_object(|m| {
            attempts += 1;
            m.alloc_array_from_fn_or(3, |at| if at == 2 { Err(Error::Own) } else { Ok(at) })
        });
        assert_eq!((own.unwrap_err(), attempts), (Error::Own, 3));

        let endless = m.retry_or(|m| (0..).try_for_each(|_| Ok(_ = m.alloc_filled(KIB, 0_u8)?)));
        assert_eq!(endless, Err(Error::Heap(AllocError::OutOfMemory)));
    });
}

#[test]
fn stress_repeats_the_effects_that_come_before_an_allocation_and_no_others() {
    for (every, counted) in [(1, false), (1, true), (10, false)] {
        with_heap(serial().stress(every).count_allocations(counted), |_, m| {
            let (mut before, mut between, mut after) = (0, 0, 0);
            for _ in 0..140 {
                let step = m.retry(|m| {
                    before += 1;
                    let first = m.alloc_array::<Field<[u8]>>(1)?;
                    between += 1;
                    first[0].set(m, Some(m.alloc_array(1000)?));
                    after += 1;
                    Ok(())
                });
                assert!(step.is_ok() && m.alloc(0_u8).is_ok());
            }
            // Of each seven tested steps, three fail at once, three later, and one has room, unless the profiler
            // sends every allocation to the slow path.
            let (sevens, later) = (20 / every, 3 + u64::from(counted));
            assert_eq!((before, between, after), (140 + (3 + later) * sevens, 140 + later * sevens, 140));
        });
    }
}
