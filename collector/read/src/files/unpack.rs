//! Opens compressed files and archives, by content, down to the texts inside.

use std::cell::Cell;
use std::io::{self, Cursor, Read, Seek};

const MAX_NESTING: usize = 4;
/// Logs compress about 20 to 1, and little real text passes 200 to 1.
const MAX_EXPANSION: u64 = 500;
/// Small files may expand by any factor.
const FREE_BYTES: u64 = 64 * 1024 * 1024;

type TakeText<'a> = &'a mut dyn FnMut(&str, &mut dyn Read) -> io::Result<()>;

struct Unpacker<'a> {
    take: TakeText<'a>,
    problems: Vec<String>,
    budget: &'a Budget,
}

#[derive(Default)]
struct Budget {
    packed: Cell<u64>,
    unpacked: Cell<u64>,
}

impl Budget {
    fn is_spent(&self) -> bool {
        self.unpacked.get() > FREE_BYTES + self.packed.get() * MAX_EXPANSION
    }
}

struct Metered<'a, R> {
    inner: R,
    counter: &'a Cell<u64>,
    budget: &'a Budget,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.budget.is_spent() {
            return Err(io::Error::other(format!(
                "expands more than {MAX_EXPANSION} times; unpack it first if it is genuine"
            )));
        }
        let read = self.inner.read(buffer)?;
        self.counter.set(self.counter.get() + read as u64);
        Ok(read)
    }
}

/// Calls `take` with the name and content of each text, and returns what could not be read.
pub(super) fn for_each_text(name: &str, input: &mut dyn Read, take: TakeText) -> Vec<String> {
    let budget = Budget::default();
    let mut input = Metered { inner: input, counter: &budget.packed, budget: &budget };
    let mut unpacker = Unpacker { take, problems: Vec::new(), budget: &budget };
    unpacker.member(name, &mut input, 0);
    unpacker.problems
}

impl Unpacker<'_> {
    fn member(&mut self, name: &str, input: &mut dyn Read, depth: usize) {
        if let Err(error) = self.open(name, input, depth) {
            self.problems.push(format!("{name}: {error}"));
        }
    }

    fn expanded(&mut self, name: &str, inner: impl Read, depth: usize) {
        self.member(name, &mut Metered { inner, counter: &self.budget.unpacked, budget: self.budget }, depth + 1);
    }

    fn open(&mut self, name: &str, input: &mut dyn Read, depth: usize) -> io::Result<()> {
        if depth > MAX_NESTING {
            return Err(io::Error::other(format!("packed more than {MAX_NESTING} levels deep")));
        }
        let mut head = Vec::new();
        input.take(512).read_to_end(&mut head)?;
        let mut whole = Cursor::new(&head).chain(input);
        match head[..] {
            [0x1f, 0x8b, ..] => self.expanded(name, flate2::read::MultiGzDecoder::new(whole), depth),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => self.expanded(name, zstd::Decoder::new(whole)?, depth),
            [b'P', b'K', 3, 4, ..] => self.zip(name, &mut whole, depth)?,
            _ if head.get(257..262) == Some(b"ustar") => self.tar(name, &mut whole, depth)?,
            // PowerShell redirects as UTF-16, with a byte order mark.
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0xef, 0xbb, 0xbf, ..] => {
                (self.take)(name, &mut encoding_rs_io::DecodeReaderBytes::new(whole))?;
            }
            _ if head.starts_with(b"LPKSHHRH") => {
                return Err(io::Error::other(
                    "a binary journal; export it with `journalctl --file FILE -o json --all`",
                ));
            }
            _ if head.contains(&0) => {
                return Err(io::Error::other("not text: neither UTF-8, nor UTF-16 with a byte order mark"));
            }
            _ => (self.take)(name, &mut whole)?,
        }
        Ok(())
    }

    fn tar(&mut self, name: &str, input: &mut dyn Read, depth: usize) -> io::Result<()> {
        for entry in tar::Archive::new(input).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.display().to_string();
            if entry.header().entry_type().is_file() && !is_resource_fork(&path) {
                self.member(&format!("{name}/{path}"), &mut entry, depth + 1);
            }
        }
        Ok(())
    }

    /// A zip file's index is at its end, so it needs a copy that can be read in any order.
    fn zip(&mut self, name: &str, input: &mut dyn Read, depth: usize) -> io::Result<()> {
        let mut copy = tempfile::spooled_tempfile(4 * 1024 * 1024);
        io::copy(input, &mut copy)?;
        copy.rewind()?;
        let mut archive = zip::ZipArchive::new(copy)?;
        for index in 0..archive.len() {
            match archive.by_index(index) {
                _ if self.budget.is_spent() => break,
                Ok(entry) => {
                    let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
                    if entry.is_file() && !is_resource_fork(&path) {
                        self.expanded(&format!("{name}/{path}"), entry, depth);
                    }
                }
                Err(error) => self.problems.push(format!("{name}: member {}: {error}", index + 1)),
            }
        }
        Ok(())
    }
}

/// macOS adds one of these to an archive for every file.
fn is_resource_fork(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|file| file.starts_with("._"))
}
