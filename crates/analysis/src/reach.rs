//! Which findings can have a location in a file, told from that file and the names that it shares with others.
//!
//! A check of some files judges only the subjects that those files reach. A check of all files gives a finding no
//! location in a file that does not reach its subject. So the two always agree.

mod functions;
mod owners;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use gpulint_ir::{FileId, FunctionId, RecordId, Span};

use crate::engine::Engine;
use crate::finding::Finding;
use crate::holders::Scope;
use crate::ledger::{Ledger, Shelf};
use crate::memo::Memo;
use crate::survey::Survey;

/// What a rule judges at a time.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Function(FunctionId),
    Shelf(Shelf),
    Record(RecordId),
    /// All the places that list OpenCL devices.
    Listings,
}

type Reached<T> = Arc<BTreeSet<T>>;

pub(crate) struct Reach<'s, 'a> {
    engine: &'s Engine<'a>,
    survey: &'s Survey<'s, 'a>,
    ledger: &'s Ledger<'s, 'a>,
    functions: Memo<FileId, Reached<FunctionId>>,
    shelves: Memo<FileId, Reached<Shelf>>,
    records: Memo<FileId, Reached<RecordId>>,
    listings: Memo<FileId, bool>,
    classes: OnceLock<owners::Classes<'a>>,
}

impl<'s, 'a> Reach<'s, 'a> {
    pub(crate) fn new(engine: &'s Engine<'a>, survey: &'s Survey<'s, 'a>, ledger: &'s Ledger<'s, 'a>) -> Self {
        let (functions, shelves, records, listings, classes) = Default::default();
        Reach { engine, survey, ledger, functions, shelves, records, listings, classes }
    }

    pub(crate) fn reaches(&self, file: FileId, subject: Subject) -> bool {
        match subject {
            Subject::Function(function) => function.file == file || self.functions(file).contains(&function),
            Subject::Shelf(shelf) => self.is_filled_from(file, shelf) || self.shelves(file).contains(&shelf),
            Subject::Record(record) => {
                let shelf = Shelf::Scope(Scope::Record(record));
                self.is_filled_from(file, shelf)
                    || self.names_releaser(file, record)
                    || self.releasing_records(file).contains(&record)
                    || self.shelves(file).contains(&shelf)
            }
            Subject::Listings => self.listings.get(file, || self.reaches_listings(file)),
        }
    }

    /// The common case, which needs none of the work of [`Reach::shelves`].
    fn is_filled_from(&self, file: FileId, shelf: Shelf) -> bool {
        self.ledger.on(shelf).iter().flat_map(|holding| &holding.lives).any(|life| life.view.file() == file)
    }

    /// Puts into words each related location that is out of reach. `None` if the finding's own is.
    pub(crate) fn confine(&self, subject: Subject, mut finding: Finding) -> Option<Finding> {
        if !self.reaches(finding.span.file, subject) {
            return None;
        }
        for far in finding.related.extract_if(.., |related| !self.reaches(related.span.file, subject)) {
            finding.help += &format!(" ({}: {})", self.place(far.span), far.message);
        }
        Some(finding)
    }

    fn place(&self, span: Span) -> String {
        let program = self.engine.program;
        let line = 1 + program.snippet(Span { start: 0, end: span.start, ..span }).matches('\n').count();
        format!("{}:{line}", program.path(span.file))
    }

    pub(crate) fn all_functions(&self, file: FileId) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.engine.program.items(file).functions.len() as u32).map(move |index| FunctionId { file, index })
    }
}
