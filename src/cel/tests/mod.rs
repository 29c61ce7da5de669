//! Tests of the module through its interface.

mod interface;
