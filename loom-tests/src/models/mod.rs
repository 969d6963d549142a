mod barrier;
mod forwarding;
mod gang;
mod mark_map;
mod safepoint;
mod termination;
