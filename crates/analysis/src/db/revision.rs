//! What has happened to the inputs since the tables were filled.

use gpulint_ir::{Change, FileId, FunctionId, Shift};

use super::{Input, Reads};

#[derive(Default)]
pub(crate) struct Revision {
    changed: Vec<Input>,
    /// The edits that have moved text which is still read, in order.
    moves: Vec<Change>,
}

impl Revision {
    pub(crate) fn is_empty(&self) -> bool {
        self.changed.is_empty()
    }

    pub(crate) fn has_changed(&self, input: Input) -> bool {
        self.changed.contains(&input)
    }

    pub(crate) fn note_edit_of_functions(&mut self, functions: Vec<FunctionId>, change: Change) {
        self.extend(functions.into_iter().map(Input::Code).chain([Input::Text(change.old.file)]));
        self.moves.push(change);
    }

    pub(crate) fn note_edit_of_file(&mut self, file: FileId) {
        self.extend([Input::Items(file), Input::Text(file)]);
    }

    /// Whether an answer with these reads may be another now.
    pub(super) fn outdates(&self, reads: &Reads) -> bool {
        !reads.is_empty() && self.changed.iter().any(|&input| reads.holds(input))
    }

    /// Whether the ids in such an answer, or in its key, may mean other items now.
    pub(crate) fn renumbers(&self, reads: &Reads) -> bool {
        self.changed.iter().any(|&input| matches!(input, Input::Items(_)) && reads.holds(input))
    }

    /// A span comes only from reading its file's items.
    pub(super) fn shift(&self, answer: &mut impl Shift, reads: &Reads) {
        let moves = self.moves.iter().filter(|change| reads.holds(Input::Items(change.old.file)));
        moves.for_each(|change| answer.shift(change));
    }
}

impl Extend<Input> for Revision {
    fn extend<I: IntoIterator<Item = Input>>(&mut self, changed: I) {
        self.changed.extend(changed);
    }
}
