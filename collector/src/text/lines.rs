//! Cuts a stream into lines in constant memory, searching whole blocks for the filter's keywords.

use std::io::{self, Read};

use memchr::memchr;

use crate::filter::find_keyword;

pub(super) const MAX_LINE_BYTES: usize = 1024 * 1024;
/// Small enough for a block to be searched twice while it is still in the processor's cache.
const READ_BYTES: usize = 128 * 1024;
const LOOKAHEAD_BYTES: usize = 1024;

/// A line or, past [`MAX_LINE_BYTES`], a part of one: a whole JSON list may be a single line.
pub(super) struct Line<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) number: u64,
    pub(super) starts: bool,
    pub(super) ends: bool,
    pub(super) has_keyword: bool,
    /// The start of the next line.
    pub(super) following: &'a [u8],
}

pub(super) fn for_each(mut input: impl Read, mut take: impl FnMut(&Line) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = Vec::new();
    let (mut number, mut starts) = (1, true);
    loop {
        buffer.reserve(READ_BYTES);
        let read = input.by_ref().take(READ_BYTES as u64).read_to_end(&mut buffer);
        let at_end = !matches!(read, Ok(READ_BYTES));
        let mut at = 0;
        let mut keyword = find_keyword(&buffer);
        let mut newline = memchr(b'\n', &buffer);
        while at < buffer.len() {
            let end = newline.unwrap_or(buffer.len());
            let ends = end - at <= MAX_LINE_BYTES;
            if ends && !at_end && end + LOOKAHEAD_BYTES > buffer.len() {
                break;
            }
            let (end, next) =
                if ends { (end, buffer.len().min(end + 1)) } else { (at + MAX_LINE_BYTES, at + MAX_LINE_BYTES) };
            if keyword.is_some_and(|found| found < at) {
                keyword = find_keyword(&buffer[at..]).map(|found| at + found);
            }
            newline = memchr(b'\n', &buffer[next..]).map(|found| next + found);
            let following = &buffer[next..newline.unwrap_or(buffer.len()).min(next + LOOKAHEAD_BYTES)];
            let has_keyword = keyword.is_some_and(|found| found < end);
            take(&Line { bytes: &buffer[at..end], number, starts, ends, has_keyword, following })?;
            (at, starts, number) = (next, ends, number + u64::from(ends));
        }
        if at_end {
            return read.map(drop);
        }
        buffer.drain(..at);
    }
}
