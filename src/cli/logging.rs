//! Logs, on standard error.

use std::io::Stderr;

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::{
    Layer as _,
    filter::Targets,
    fmt::{
        Layer,
        format::{DefaultFields, Format},
    },
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use super::terminal::Palette;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    /// One object a line
    Json,
}

pub(super) fn start(level: LogLevel, style: LogFormat) {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Trace => Level::TRACE,
    };
    let format = match style {
        LogFormat::Text => format().with_ansi(Palette::of(&std::io::stderr()).is_coloured).boxed(),
        LogFormat::Json => format().json().flatten_event(true).boxed(),
    };
    // An embedding program may have its own.
    if tracing_subscriber::registry().with(format).with(only_lanyard(level)).try_init().is_ok() {
        // A panic's message may quote a Secret.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(at = panic.location().map(ToString::to_string), "panicked");
        }));
    }
}

/// For a command that ends soon: only what is amiss, and no times.
pub(super) fn start_plain() {
    let format = format().with_ansi(false).without_time();
    tracing_subscriber::registry().with(format).with(only_lanyard(Level::WARN)).init();
}

fn format<S>() -> Layer<S, DefaultFields, Format, fn() -> Stderr> {
    Layer::new().with_writer(std::io::stderr as fn() -> Stderr).with_target(false)
}

/// Libraries stay silent at every level: they log bodies and frames, which hold Secrets.
fn only_lanyard(level: Level) -> Targets {
    Targets::new().with_target("lanyard", level)
}
