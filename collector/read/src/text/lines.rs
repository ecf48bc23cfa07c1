//! Cuts a stream into lines in constant memory, and finds the stretches of a log that need no reading.
//!
//! The stream is read here, block by block. Each block is skimmed on another thread while the
//! lines of those before it are handed on.

use std::io::{self, Read};
use std::sync::mpsc;

use memchr::{memchr, memrchr};

use super::skim::{Noise, skim};

pub(super) const MAX_LINE_BYTES: usize = 1024 * 1024;
/// Small enough for a block to be searched twice while it is still in the processor's cache.
const READ_BYTES: usize = 256 * 1024;
const BLOCKS_AHEAD: usize = 8;
pub(super) const LOOKAHEAD_BYTES: usize = 1024;

/// A line or, past [`MAX_LINE_BYTES`], a part of one: a whole JSON list may be a single line.
pub(super) struct Line<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) number: u64,
    pub(super) starts: bool,
    pub(super) ends: bool,
    /// The start of the next line.
    pub(super) following: &'a [u8],
}

/// Some whole lines.
pub(super) struct Stretch {
    pub(super) bytes: usize,
    pub(super) lines: u64,
}

pub(super) trait TakeLines {
    /// Comes first, if the whole text is in one block.
    fn is_whole(&mut self, text: &[u8]);

    fn line(&mut self, line: &Line) -> io::Result<()>;

    /// Offers the lines from the one with this number on. Unless some are taken at once, the first comes by itself.
    fn stretch(&mut self, text: &[u8], number: u64) -> io::Result<Option<Stretch>>;

    /// Offers to skip log lines that are not about storage. If it is declined, they come one by one.
    fn skips_noise(&mut self, lines: u64) -> bool;
}

struct Block {
    /// Its lines, and then a look at what follows.
    bytes: Vec<u8>,
    length: usize,
    /// It begins, and ends, between two lines.
    starts: bool,
    ends: bool,
}

struct Blocks<R> {
    input: R,
    rest: Vec<u8>,
    starts: bool,
    /// Set once nothing more can be read.
    outcome: Option<io::Result<()>>,
}

impl<R: Read> Blocks<R> {
    /// Fills the buffer unless the input ends. Not `read_to_end`, which would first clear it.
    fn fill(&mut self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while self.outcome.is_none() && filled < buffer.len() {
            match self.input.read(&mut buffer[filled..]) {
                Ok(count @ 1..) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                other => self.outcome = Some(other.map(drop)),
            }
        }
        filled
    }

    /// `bytes` is an earlier block's, to be written over.
    fn next(&mut self, mut bytes: Vec<u8>) -> Option<Block> {
        let mut filled = self.rest.len();
        bytes.resize(filled + READ_BYTES, 0);
        bytes[..filled].copy_from_slice(&self.rest);
        let (length, ends) = loop {
            bytes.resize(filled + READ_BYTES, 0);
            filled += self.fill(&mut bytes[filled..]);
            bytes.truncate(filled);
            // Only the first line can be too long: any other came whole in the last read.
            if bytes.len() > MAX_LINE_BYTES && memchr(b'\n', &bytes[..=MAX_LINE_BYTES]).is_none() {
                break (MAX_LINE_BYTES, false);
            }
            if self.outcome.is_some() {
                break (bytes.len(), true);
            }
            if let Some(newline) = memrchr(b'\n', &bytes[..bytes.len() - LOOKAHEAD_BYTES]) {
                break (newline + 1, true);
            }
        };
        bytes[length..].clone_into(&mut self.rest);
        (length > 0).then(|| Block { bytes, length, starts: std::mem::replace(&mut self.starts, ends), ends })
    }
}

pub(super) fn for_each(input: impl Read, taker: &mut impl TakeLines) -> io::Result<()> {
    let (mut blocks, mut number) = (Blocks { input, rest: Vec::new(), starts: true, outcome: None }, 1);
    // Most texts are one block, which is not worth a thread.
    if let Some(block) = blocks.next(Vec::new()) {
        if blocks.outcome.is_some() && blocks.rest.is_empty() {
            taker.is_whole(block.bytes.trim_ascii());
        }
        hand_on(&block, &skim(&block.bytes, block.length), &mut number, taker)?;
    }
    if blocks.outcome.is_none() || !blocks.rest.is_empty() {
        hand_on_rest(&mut blocks, &mut number, taker)?;
    }
    blocks.outcome.unwrap_or(Ok(()))
}

fn hand_on_rest(blocks: &mut Blocks<impl Read>, number: &mut u64, taker: &mut impl TakeLines) -> io::Result<()> {
    std::thread::scope(|scope| {
        let ((to_skimmer, unskimmed), (from_skimmer, skimmed)) = (mpsc::channel::<Block>(), mpsc::channel());
        scope.spawn(move || unskimmed.iter().try_for_each(|it| from_skimmer.send((skim(&it.bytes, it.length), it))));
        let mut read_ahead = |spare| blocks.next(spare).is_some_and(|block| to_skimmer.send(block).is_ok());
        let mut ahead = (0..BLOCKS_AHEAD).take_while(|_| read_ahead(Vec::new())).count();
        while ahead > 0 {
            let (noise, block) = skimmed.recv().map_err(io::Error::other)?;
            hand_on(&block, &noise, number, taker)?;
            ahead -= usize::from(!read_ahead(block.bytes));
        }
        Ok(())
    })
}

fn hand_on(block: &Block, noise: &[Noise], number: &mut u64, taker: &mut impl TakeLines) -> io::Result<()> {
    let (mut at, mut noise, mut passed) = (0, noise.iter().peekable(), 0);
    while at < block.length {
        let starts = at > 0 || block.starts;
        if let Some(stretch) = noise.peek().filter(|stretch| stretch.bytes.start <= at).copied() {
            let left = stretch.lines - passed;
            passed += 1;
            if starts && taker.skips_noise(left) {
                (at, *number, passed) = (stretch.bytes.end, *number + left, 0);
                noise.next();
                continue;
            } else if left == 1 {
                passed = 0;
                noise.next();
            }
        } else if starts
            && noise.peek().is_none()
            && let Some(taken) = taker.stretch(&block.bytes[at..block.length], *number)?
        {
            (at, *number) = (at + taken.bytes, *number + taken.lines);
            continue;
        }
        let end = memchr(b'\n', &block.bytes[at..block.length]).map_or(block.length, |found| at + found);
        let next = block.length.min(end + 1);
        let following = first_line(&block.bytes[next..]);
        taker.line(&Line { bytes: &block.bytes[at..end], number: *number, starts, ends: block.ends, following })?;
        (at, *number) = (next, *number + u64::from(block.ends));
    }
    Ok(())
}

pub(super) fn first_line(bytes: &[u8]) -> &[u8] {
    let bytes = &bytes[..bytes.len().min(LOOKAHEAD_BYTES)];
    &bytes[..memchr(b'\n', bytes).unwrap_or(bytes.len())]
}
