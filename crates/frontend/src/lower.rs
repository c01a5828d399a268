//! Builds the control-flow graph of a [`Callable`](crate::tree::Callable).
