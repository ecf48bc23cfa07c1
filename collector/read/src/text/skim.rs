//! Most of a large log is whole one-line records that are not about storage. This finds them in raw bytes.

use std::ops::Range;

use memchr::memchr_iter;

use super::lines::first_line;
use crate::filter::find_keyword;
use crate::logs::has_header;

/// A block that has no log line among so many is not worth skimming.
const LINES_TRIED: usize = 64;

/// Log lines with no keyword, each followed by another log line.
pub(super) struct Noise {
    pub(super) bytes: Range<usize>,
    pub(super) lines: u64,
}

/// The noise in the first `length` bytes, which begin with a line.
pub(super) fn skim(bytes: &[u8], length: usize) -> Vec<Noise> {
    let mut noise: Vec<Noise> = Vec::new();
    if !bytes[..length].split(|&byte| byte == b'\n').take(LINES_TRIED).any(has_header) {
        return noise;
    }
    let (mut at, mut keyword) = (0, find_keyword(&bytes[..length]));
    // The line before, if it is noise provided that this one is a log line.
    let mut candidate: Option<Range<usize>> = None;
    let mut confirm = |line: Range<usize>| match noise.last_mut().filter(|last| last.bytes.end == line.start) {
        Some(last) => (last.bytes.end, last.lines) = (line.end, last.lines + 1),
        None => noise.push(Noise { bytes: line, lines: 1 }),
    };
    for end in memchr_iter(b'\n', &bytes[..length]) {
        let line = &bytes[at..end];
        let (is_log, has_keyword) = (has_header(line), keyword.is_some_and(|found| found < end));
        candidate.take().filter(|_| is_log).into_iter().for_each(&mut confirm);
        if has_keyword {
            keyword = find_keyword(&bytes[end..length]).map(|found| end + found);
        } else if is_log && !is_fragment(line) {
            candidate = Some(at..end + 1);
        }
        at = end + 1;
    }
    candidate.filter(|_| has_header(first_line(&bytes[at..]))).into_iter().for_each(confirm);
    noise
}

/// A container runtime marks the first parts of a long line so.
fn is_fragment(line: &[u8]) -> bool {
    line[0].is_ascii_digit() && memchr::memmem::find(&line[..line.len().min(48)], b" P ").is_some()
}
