//! What both binaries do alike as processes: arguments, completions, errors, retries, logging and signals.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

/// Parses the command line, or exits with one line that says what is wrong with it.
pub fn parse_arguments<T: clap::Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        let text = error.render().to_string();
        if !error.use_stderr() || !text.starts_with("error:") {
            error.exit();
        }
        let reason = text.split("\n\n").filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        let words: Vec<_> = reason.flat_map(str::split_whitespace).collect();
        eprintln!("{} (see --help)", printable(&words.join(" ")));
        std::process::exit(2)
    })
}

/// Prints the script by which a shell completes the command line `T`.
pub fn print_completions<T: clap::CommandFactory>(shell: clap_complete::Shell) -> Result<()> {
    // clap_complete panics on a closed pipe, so it writes to memory.
    let (mut command, mut script) = (T::command(), Vec::new());
    let name = command.get_name().to_owned();
    clap_complete::generate(shell, &mut command, name, &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

/// Endless pauses that double up to `longest`, jittered so that processes which failed together part ways.
pub fn backoff(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    let halves = ExponentialBuilder::new().with_min_delay(first / 2).with_max_delay(longest / 2);
    halves.with_jitter().without_max_times().build()
}

/// Prints an error and its causes on one line. A closed pipe, as after `| head`, is no error.
pub fn exit_code(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        let is_closed_pipe = |cause: &std::io::Error| cause.kind() == ErrorKind::BrokenPipe;
        if error.downcast_ref().is_some_and(is_closed_pipe) {
            return ExitCode::SUCCESS;
        }
        let mut line = String::new();
        for cause in error.chain().map(ToString::to_string) {
            // Many libraries repeat their cause in their own message.
            if !line.contains(&cause) {
                line = if line.is_empty() { cause } else { format!("{line}: {cause}") };
            }
        }
        let line = line.split("\n\nbacktrace").next().unwrap_or("");
        eprintln!("error: {}", printable(line));
        ExitCode::from(2)
    })
}

/// One line that cannot move a terminal's cursor, recolour it or reorder its text.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' | '\r' => line.push(' '),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => line.extend(character.escape_unicode()),
            _ if character.is_control() => line.extend(character.escape_unicode()),
            _ => line.push(character),
        }
    }
    line
}

/// `RUST_LOG`, else this project's own progress and the OTLP exporters' failures.
pub fn log_filter() -> EnvFilter {
    EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("off,mountwatch=info,opentelemetry=warn"))
}

/// Cancelled by SIGTERM or SIGINT.
pub fn stop_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        drop(guard);
    });
    Ok(stop)
}
