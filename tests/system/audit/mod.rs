//! Judging what a cluster holds.

mod background;
mod command;
