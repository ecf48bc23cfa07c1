//! The server's hold on one worker. Dropping it kills the process.

use std::io::{BufReader, Read, Seek, Write};
use std::process::Stdio;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, anyhow};
use tempfile::SpooledTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::protocol::{Request, Setup};
use mountwatch_query::Snapshot;

const ANSWER_BYTES_IN_MEMORY: usize = 64 << 10;
/// An answer in a file takes at least this much of the room for answers, so that they cannot use up the open files.
const LEAST_KIB_OF_A_FILE: u32 = 8 << 10;
const MAX_ERROR_BYTES: u64 = 8 << 10;

/// It waits in a temporary file, so that clients who read slowly take none of the server's memory.
pub(crate) struct Answer {
    content: BufReader<SpooledTempFile>,
    pub(crate) length: u64,
    _room: OwnedSemaphorePermit,
}

impl Read for Answer {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.content.read(buffer)
    }
}

pub(super) struct Worker {
    child: Child,
    input: ChildStdin,
    output: tokio::io::BufReader<ChildStdout>,
    /// The one that it was last sent.
    snapshot: Weak<Snapshot>,
}

/// What a process has in memory and shares with no other. Only Linux tells.
pub(super) fn private_bytes(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
    kib.unwrap_or(0u64) << 10
}

impl Worker {
    pub(super) async fn start(setup: &Setup) -> Result<Self> {
        // The link still leads to this program after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(program);
        // The allocator would reserve 1 GiB at a time, which counts against the limit.
        command.arg0("mountwatch").arg(super::ARGUMENT).env("MIMALLOC_ARENA_RESERVE", "64MiB");
        // A scan frees and takes the same buffers again and again, zstd's through the C library. Giving them back to
        // the system each time costs a tenth of a query.
        command.env("MIMALLOC_PURGE_DELAY", "250");
        command.env("MALLOC_TRIM_THRESHOLD_", "16777216").env("MALLOC_MMAP_THRESHOLD_", "4194304");
        command.env("RUST_BACKTRACE", "0").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().context("cannot start a worker process")?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("the worker has no pipes")?;
        let output = tokio::io::BufReader::with_capacity(ANSWER_BYTES_IN_MEMORY, output);
        let mut worker = Self { child, input, output, snapshot: Weak::new() };
        worker.send(&serde_json::to_vec(setup)?).await.map(|()| worker)
    }

    /// `None` once it has ended.
    pub(super) fn id(&mut self) -> Option<u32> {
        self.child.try_wait().ok();
        self.child.id()
    }

    async fn send(&mut self, frame: &[u8]) -> Result<()> {
        self.input.write_u32(frame.len().try_into()?).await?;
        Ok(self.input.write_all(frame).await?)
    }

    /// The inner error is the job's. After the outer one, the worker is of no more use. `room` is in KiB.
    pub(super) async fn ask(
        &mut self,
        snapshot: &Arc<Snapshot>,
        request: &Request,
        room: &Arc<Semaphore>,
    ) -> Result<Result<Answer>> {
        let known = std::mem::replace(&mut self.snapshot, Arc::downgrade(snapshot));
        let new = match known.ptr_eq(&self.snapshot) {
            true => Vec::new(),
            false => tokio::task::block_in_place(|| serde_json::to_vec(snapshot))?,
        };
        self.send(&new).await?;
        drop(new);
        self.send(&serde_json::to_vec(request)?).await?;
        let (has_succeeded, length) = (self.output.read_u8().await? != 0, self.output.read_u32().await?);
        let mut frame = (&mut self.output).take(length.into());
        if !has_succeeded {
            let mut error = Vec::new();
            (&mut frame).take(MAX_ERROR_BYTES).read_to_end(&mut error).await?;
            tokio::io::copy(&mut frame, &mut tokio::io::sink()).await?;
            return Ok(Err(anyhow!("{}", String::from_utf8_lossy(&error))));
        }
        let kib = if length as usize > ANSWER_BYTES_IN_MEMORY { LEAST_KIB_OF_A_FILE.max(length >> 10) } else { 0 };
        let room = room.clone().try_acquire_many_owned(kib).ok().context("too many results are waiting to be read")?;
        let mut content = SpooledTempFile::new(ANSWER_BYTES_IN_MEMORY);
        while frame.limit() > 0 {
            let piece = frame.fill_buf().await?;
            anyhow::ensure!(!piece.is_empty(), "the answer was cut short");
            content.write_all(piece).context("cannot write a temporary file")?;
            let taken = piece.len();
            frame.consume(taken);
        }
        content.rewind()?;
        Ok(Ok(Answer { content: BufReader::new(content), length: length.into(), _room: room }))
    }

    /// Ends it, and gives what it wrote to standard error.
    pub(super) async fn last_words(mut self) -> String {
        self.child.start_kill().ok();
        self.child
            .wait_with_output()
            .await
            .map(|it| String::from_utf8_lossy(&it.stderr).into_owned())
            .unwrap_or_default()
    }
}
