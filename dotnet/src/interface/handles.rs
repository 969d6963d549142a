//! `IGCHandleManager` and `IGCHandleStore`.

use coppice_host::Reference;

use crate::handles::{Handle, Kind};
use crate::host::{CLR, heap};
use crate::table::{Interface, This, interface};

pub static HANDLE_MANAGER: Interface = interface! {
    0 => initialize,
    2 => global_store,
    5 => create,
    6 => duplicate,
    7 => destroy,
    8 => destroy,
    9 => set_extra,
    10 => extra,
    11 => store,
    12 => store_if_null,
    13 => set_dependent,
    14 => extra,
    15 => compare_exchange,
    16 => kind,
};

static STORE: Interface = interface! {
    1 => contains,
    2 => create,
    3 => create,
    4 => create_with_extra,
    5 => create_dependent,
};

type Object = Option<Reference>;

extern "C" fn initialize(_: This) -> bool {
    true
}

extern "C" fn global_store(_: This) -> This {
    STORE.as_ptr()
}

extern "C" fn contains(_: This, handle: *const Handle) -> bool {
    CLR.handles.contains(handle)
}

extern "C" fn create(_: This, object: Object, kind: Kind) -> &'static Handle {
    CLR.handles.create(heap(), kind, object, 0)
}

extern "C" fn create_with_extra(_: This, object: Object, kind: Kind, extra: usize) -> &'static Handle {
    CLR.handles.create(heap(), kind, object, extra)
}

extern "C" fn create_dependent(_: This, key: Object, value: usize) -> &'static Handle {
    CLR.handles.create(heap(), Kind::DEPENDENT, key, value)
}

extern "C" fn duplicate(_: This, handle: &Handle) -> &'static Handle {
    CLR.handles.create(heap(), handle.kind(), handle.object(), handle.extra())
}

extern "C" fn destroy(_: This, handle: &'static Handle) {
    CLR.handles.destroy(handle);
}

extern "C" fn set_extra(_: This, handle: &'static Handle, _: Kind, extra: usize) {
    CLR.handles.set_extra(heap(), handle, extra);
}

extern "C" fn set_dependent(_: This, handle: &'static Handle, value: usize) {
    CLR.handles.set_extra(heap(), handle, value);
}

extern "C" fn extra(_: This, handle: &Handle) -> usize {
    handle.extra()
}

extern "C" fn store(_: This, handle: &'static Handle, object: Object) {
    CLR.handles.store(heap(), handle, object);
}

extern "C" fn store_if_null(_: This, handle: &'static Handle, object: Object) -> bool {
    CLR.handles.compare_exchange(heap(), handle, None, object).is_none()
}

extern "C" fn compare_exchange(_: This, handle: &'static Handle, object: Object, expected: Object) -> Object {
    CLR.handles.compare_exchange(heap(), handle, expected, object)
}

extern "C" fn kind(_: This, handle: &Handle) -> Kind {
    handle.kind()
}
