//! Lets a query engine read parts of a table's files, and verifies each part.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetRange, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::StoredFile;
use super::checksums::blocks_around;

/// Every error names its file, by which the evaluator knows what to examine.
#[derive(Debug)]
pub struct VerifiedFiles {
    objects: Arc<dyn ObjectStore>,
    files: HashMap<Path, StoredFile>,
}

fn failure(location: &Path, what: impl fmt::Display) -> Error {
    Error::Generic { store: "store", source: format!("{location} {what}").into() }
}

fn unsupported() -> Error {
    Error::NotSupported { source: "a query only reads ranges of a table's files".into() }
}

impl VerifiedFiles {
    pub fn new(objects: Arc<dyn ObjectStore>, files: HashMap<Path, StoredFile>) -> Self {
        Self { objects, files }
    }

    fn file(&self, location: &Path) -> Result<&StoredFile> {
        self.files.get(location).ok_or_else(unsupported)
    }
}

impl fmt::Display for VerifiedFiles {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.objects, formatter)
    }
}

#[async_trait]
impl ObjectStore for VerifiedFiles {
    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let file = self.file(location)?;
        let damaged = || failure(location, "is damaged; `mountwatch serve` or `mountwatch rebuild` mends it");
        if ranges.iter().any(|range| range.start > range.end || range.end > file.bytes) {
            return Err(damaged());
        }
        let runs = blocks_around(ranges, file.bytes);
        let read = self.objects.get_ranges(location, &runs).await;
        let contents = read.map_err(|error| failure(location, format!("cannot be read: {error}")))?;
        for (run, bytes) in runs.iter().zip(&contents) {
            let is_complete = bytes.len() as u64 == run.end - run.start;
            if !is_complete || !file.bounds.block_checksums.hold_for_blocks(run.start, bytes) {
                return Err(damaged());
            }
        }
        let part = |range: &Range<u64>| {
            let run = runs.partition_point(|run| run.end < range.end);
            let offset = runs[run].start;
            contents[run].slice((range.start - offset) as usize..(range.end - offset) as usize)
        };
        Ok(ranges.iter().map(part).collect())
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let Some(GetRange::Bounded(range)) = options.range else { return Err(unsupported()) };
        let parts = self.get_ranges(location, std::slice::from_ref(&range)).await?;
        let size = self.file(location)?.bytes;
        let meta = ObjectMeta {
            location: location.clone(),
            last_modified: Default::default(),
            size,
            e_tag: None,
            version: None,
        };
        let payload = GetResultPayload::Stream(stream::iter(parts).map(Ok).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(unsupported())
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(unsupported())
    }

    fn delete_stream(&self, _: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        stream::iter([Err(unsupported())]).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter([Err(unsupported())]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(unsupported())
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unsupported())
    }
}
