//! Keeps a store's derived tables in step with its records. A round that fails is taken up where it stopped.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tracing::{Instrument, debug_span};

use super::recalls::Recalls;
use super::upkeep::Upkeep;
use super::{State, as_stored};
use mountwatch_episodes::classify::Rules;
use mountwatch_episodes::time;
use mountwatch_episodes::{FoldState, Purge, Rows, Table};
use mountwatch_query::Snapshot;
use mountwatch_store::{
    Archives, Checkpoint, Derived, Records, Result, StateFiles, Store, StoreError, Unread, Unusable,
};

/// A server judges its clusters' standing risks in turns, since that reads all their objects and pages nobody.
const RISK_GROUPS_PER_ROUND: usize = 4000;

/// About a million records. More are not read while a cluster is lent, since that holds its new facts in memory.
const BACKLOG_BYTES: i64 = 32 * 1024 * 1024;

/// How far a round has come. Between two uploads each group is folded only once, so facts are added only before that.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Takes one day's records at a time, so that a long history is never in the state whole.
    Reading,
    /// Uploads the rows of a recall that has ended in the background.
    Rejoining,
    Recalling,
    Folding,
    Uploading {
        is_complete: bool,
    },
    Cutting,
    Committing,
    /// Rows or facts were lost on their way out of the fold's state.
    Broken,
}

pub(crate) struct Evaluator {
    pub(super) store: Store,
    pub(super) records: Records,
    /// The version of `records` that the fold's state holds, once nothing is unread.
    pub(super) read_version: Option<u64>,
    unread: Unread,
    pub(super) fold_state: FoldState,
    /// Where it was last saved.
    pub(super) state_files: StateFiles,
    pub(super) archives: Archives,
    pub(super) recalls: Recalls,
    pub(super) derived: Derived,
    pub(super) stage: Stage,
    pub(super) has_working_changed: bool,
    pub(super) upkeep: Upkeep,
    /// Those that its rebuild has begun, until they are finished.
    pub(super) purges: Vec<Purge>,
    pub(crate) state: State,
}

impl Evaluator {
    fn new(store: &Store, state: State, records: Records, fold_state: FoldState, derived: Derived) -> Self {
        Self {
            store: store.clone(),
            records,
            read_version: None,
            unread: Unread::default(),
            fold_state,
            state_files: StateFiles::default(),
            archives: Archives::new(store),
            recalls: Recalls::default(),
            derived,
            stage: Stage::Reading,
            has_working_changed: false,
            upkeep: Upkeep::default(),
            purges: Vec::new(),
            state,
        }
    }

    /// Folds all retained records again, and replaces the tables. It leaves out what is to be purged.
    pub(crate) async fn rebuild(store: &Store, mut state: State, rules: Arc<Rules>) -> Result<Self> {
        state.rules_hash = rules.hash().to_owned();
        // Without a lease, others may be writing files that a purge would delete.
        let purges = if state.owner.is_empty() { Vec::new() } else { store.pending_purges().await? };
        let mut records = Records::open_or_create(store).await?;
        records.purge(&purges, &rules).await?;
        let (derived, lost) = Derived::begin_rebuild(store, state.expired_before, &purges).await?;
        state.repairs.note(lost);
        Ok(Self { purges, ..Self::new(store, state, records, FoldState::new(rules, None), derived) })
    }

    /// Goes on from the latest checkpoint if there is one, with these rules for the records that came after it.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) async fn resume(store: &Store, mut state: State, must_rebuild: bool, rules: Arc<Rules>) -> Result<Self> {
        let mut records = Records::open_or_create(store).await?;
        let mut mended = Derived::mend_logs(store, &state.tables, state.checkpoint.as_deref()).await?;
        mended.append(&mut records.mended);
        if !mended.is_empty() {
            state.repairs.note(mended);
            state.save(store).await?;
        }
        let must_rebuild = state.mend_expiry_mark(store).await? || must_rebuild;
        let Some(name) = state.checkpoint.as_ref().filter(|_| !must_rebuild) else {
            state.checkpoint = None;
            return Self::rebuild(store, state, rules).await;
        };
        let fold_state = FoldState::new(rules.clone(), None);
        let (Checkpoint { records_id, records_version, rules_hash, fold_hash, tables }, state_files) =
            Checkpoint::read(store, name, &fold_state).await?;
        if records_id != records.id()? || records_version > records.version() {
            return Err(Unusable::Outdated("the checkpoint was made from other records").into());
        }
        let derived = Derived::resume(store, tables, state.expired_before).await?;
        // Rows that two sets of rules, or two releases, had a hand in are those of neither.
        let is_same = rules_hash == rules.hash() && fold_hash == mountwatch_episodes::fold_hash();
        state.rules_hash = if is_same { rules_hash } else { String::new() };
        Ok(Self {
            read_version: Some(records_version),
            state_files,
            ..Self::new(store, state, records, fold_state, derived)
        })
    }

    /// Whether its history was folded by other rules, or by another release's code.
    pub(crate) fn is_outdated(&self, rules: &Rules) -> bool {
        self.state.rules_hash != rules.hash()
    }

    /// Folds the new records and uploads the rows, which no reader sees yet. `show` is told what it is at.
    pub(crate) async fn prepare(&mut self, show: impl Fn(String)) -> Result<()> {
        while self.stage != Stage::Committing {
            show(self.activity());
            self.step().await?;
        }
        Ok(())
    }

    fn activity(&self) -> String {
        let work = if self.stage == Stage::Reading { "reading records" } else { "deriving episodes" };
        match self.unread.days().count() {
            0 => work.to_owned(),
            days => format!("{work}; days of records to come: {days}"),
        }
    }

    pub(super) async fn step(&mut self) -> Result<()> {
        self.stage = match self.stage {
            Stage::Reading => {
                self.find_records().await?;
                if self.end_a_recall().await? {
                    Stage::Rejoining
                } else {
                    self.read_records().await.map(|()| Stage::Recalling)?
                }
            }
            Stage::Rejoining => {
                self.derived.upload(false).await?;
                self.or_break(Self::take_recalled_rows)?
            }
            Stage::Recalling => self.recall().await?,
            Stage::Folding => {
                self.derived.upload_full().await?;
                self.or_break(Self::fold_some)?
            }
            Stage::Uploading { is_complete } => {
                self.derived.upload(is_complete).instrument(debug_span!("upload")).await?;
                if !self.fold_state.needed_archives().is_empty() {
                    Stage::Recalling
                } else {
                    self.fold_state.arrived_on(self.derived.day());
                    if is_complete { Stage::Committing } else { Stage::Cutting }
                }
            }
            Stage::Cutting => {
                self.archives.upload().await?;
                let has_more = self.or_break(|it| it.archives.cut_some(&mut it.fold_state))?;
                if has_more { Stage::Cutting } else { Stage::Reading }
            }
            Stage::Committing => Stage::Committing,
            Stage::Broken => return Err(anyhow!("the fold has failed").into()),
        };
        Ok(())
    }

    /// For work that cannot be tried again.
    pub(super) fn or_break<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).inspect_err(|_| self.stage = Stage::Broken)
    }

    /// Looks for damage that would otherwise show only as errors that never end, or to other readers. It reads
    /// the files that `errors` name.
    pub(crate) async fn check_store(&mut self, errors: &str) -> Result<()> {
        self.derived.examine(errors).await?;
        match tokio::try_join!(Records::open(&self.store), Derived::stored_files(&self.store, &self.state.tables)) {
            // Resuming mends a log, with no need for a rebuild.
            Err(StoreError::Unusable(damage)) => self.or_break(|_| Err(anyhow!("{damage}").into())),
            Err(error) => Err(error),
            Ok(_) => self.derived.check_files().await,
        }
    }

    pub(crate) fn can_go_on(&self) -> bool {
        self.stage != Stage::Broken
    }

    /// Learns whether a commit that seemed to fail has landed. Check the lease afterwards: it may be another's commit.
    pub(crate) async fn refresh(&mut self) -> Result<()> {
        if self.stage == Stage::Committing { self.derived.refresh().await } else { Ok(()) }
    }

    async fn find_records(&mut self) -> Result<()> {
        if self.unread.is_empty() {
            self.unread = self.records.files_since(self.read_version).await?;
            if self.read_version.replace(self.records.version()).is_some() {
                self.unread.days().for_each(|day| self.state.ages.note_arrival(day));
            }
        }
        Ok(())
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn read_records(&mut self) -> Result<()> {
        self.records.admit_due(&self.fold_state).await?;
        if let Some((day, count)) = self.records.read_day(&mut self.unread, &self.fold_state).await? {
            self.derived.begin_day(day);
            self.upkeep.count_records(count);
        }
        if let Some(heard_at) = self.fold_state.keep_to(self.records.present()) {
            let day = time::timestamp(heard_at).strftime("%F");
            self.state.clock_faults.note([format!("the store has records of {day} that are dated in the future")]);
        }
        Ok(())
    }

    /// Returns whether one has ended.
    async fn end_a_recall(&mut self) -> Result<bool> {
        let waits = !self.upkeep.can_wait() || self.unread.bytes() > BACKLOG_BYTES;
        let ended = self.recalls.end_one(waits, &mut self.fold_state, &mut self.archives).await;
        self.or_break(|_| ended)
    }

    fn take_recalled_rows(&mut self) -> Result<Stage> {
        self.has_working_changed = true;
        let Some(pass) = self.recalls.passes.pop_front() else { return Ok(Stage::Reading) };
        self.derived.change_settled(pass.settled.into_flattened(), pass.retracted).map(|()| Stage::Rejoining)
    }

    async fn recall(&mut self) -> Result<Stage> {
        if self.fold_state.needed_archives().is_empty() {
            return Ok(Stage::Folding);
        }
        if self.upkeep.can_wait() && !self.is_purging() {
            let archives = self.archives.for_a_loan().await?;
            self.or_break(|it| it.recalls.begin(archives, &mut it.fold_state, it.derived.day()))?;
        }
        for (cluster, archive) in self.archives.read_needed(&self.fold_state).await? {
            tracing::debug!(cluster, "recalling an archive");
            self.or_break(|it| Ok(it.fold_state.recall(cluster, &archive)?))?;
        }
        Ok(Stage::Recalling)
    }

    #[tracing::instrument(name = "fold", level = "debug", skip_all)]
    fn fold_some(&mut self) -> Result<Stage> {
        if let Some(changes) = self.fold_state.fold_some(|rows| Rows::batches(&[&rows]))? {
            self.has_working_changed = true;
            self.derived.change_settled(changes.settled.into_flattened(), changes.retracted)?;
            return Ok(Stage::Folding);
        }
        let is_complete = self.unread.is_empty() && self.fold_state.needed_archives().is_empty();
        if is_complete {
            for (cluster, batches) in self.fold_state.take_shared_batches() {
                self.derived.replace_shared(&cluster, &batches)?;
            }
            let most_groups = if self.state.is_a_servers() { RISK_GROUPS_PER_ROUND } else { usize::MAX };
            for (cluster, risks) in self.fold_state.take_risks(most_groups)? {
                self.derived.replace_shared(&cluster, &vec![(Table::Risks, risks)])?;
            }
            self.has_working_changed |= self.fold_state.diagnose();
            if std::mem::take(&mut self.has_working_changed) {
                self.derived.replace_working(self.fold_state.working_rows(Rows::batches).into_flattened())?;
            }
        }
        Ok(Stage::Uploading { is_complete })
    }

    /// Takes the place of the evaluator that went on working while this one was prepared.
    pub(crate) fn succeed(&mut self, earlier: Self) {
        let own = std::mem::replace(&mut self.state, earlier.state);
        self.state.take_notes_of(&own);
        self.state.rules_hash = own.rules_hash;
        self.derived.succeed(earlier.derived);
        // Its rows are older than those that were last committed.
        self.stage = Stage::Reading;
    }

    /// Folds the new records and commits the tables.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn catch_up(&mut self) -> Result<Snapshot> {
        self.prepare(drop).await?;
        self.derived.commit().instrument(debug_span!("commit")).await?;
        self.stage = Stage::Reading;
        if !self.recalls.are_under_way() {
            self.state.records_version = self.read_version;
        }
        self.state.coverage = self.fold_state.coverage();
        self.state.tables = self.derived.stamps()?;
        Ok(as_stored(&self.store, self.derived.files()?, &self.state))
    }

    /// Saves the state, and keeps the store for the length of `lease`.
    pub(crate) async fn save(&mut self, lease: Duration) -> Result<()> {
        let now = time::now();
        (self.state.evaluated_at, self.state.lease_until) = (now, now + time::micros(lease));
        self.state.save(&self.store).await
    }
}
