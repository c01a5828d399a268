//! What an edit of one file has changed, and where it has moved the rest.

use std::sync::Arc;

use crate::{
    Attribute, Block, Body, End, Field, FileId, Function, FunctionId, Global, Instr, Items, Local, Name, Record,
};
use crate::{RecordId, Span, Unit};

/// How far the effects of an edit reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The file's items are as they were, and so is the code of all but these functions. Their spans have moved.
    Functions(Vec<FunctionId>, Change),
    File(FileId),
    /// It may have changed the items or bodies of another file, or what any file includes.
    Project,
}

/// The one stretch of a file's text that differs from an earlier text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// Where it was in the earlier text.
    pub old: Span,
    growth: i32,
}

impl Change {
    pub fn between(file: FileId, old: &str, new: &str) -> Change {
        let (old, new) = (old.as_bytes(), new.as_bytes());
        let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        let rest = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(old, new)| old == new).count();
        let growth = new.len() as i32 - old.len() as i32;
        Change { old: Span { file, start: start as u32, end: (old.len() - rest) as u32 }, growth }
    }

    /// Whether it lies in a span of the earlier text, or at either end of it.
    pub fn touches(&self, span: Span) -> bool {
        span.file == self.old.file && self.old.start <= span.end && span.start <= self.old.end
    }
}

/// A value that outlasts an edit of the text that its spans point into.
pub trait Shift {
    /// Moves each span that it holds to where that text is now.
    fn shift(&mut self, change: &Change);
}

/// Implements [`Shift`] for types, each with the list of its fields that hold spans.
#[macro_export]
macro_rules! shifts {
    ($($ty:ty { $($field:ident),* }),+ $(,)?) => {$(
        impl $crate::Shift for $ty {
            fn shift(&mut self, _change: &$crate::Change) {
                $($crate::Shift::shift(&mut self.$field, _change);)*
            }
        }
    )+};
}

impl Shift for Span {
    fn shift(&mut self, change: &Change) {
        for offset in [&mut self.start, &mut self.end] {
            if self.file == change.old.file && *offset > change.old.start {
                *offset = offset.saturating_add_signed(change.growth);
            }
        }
    }
}

impl<T: Shift> Shift for Option<T> {
    fn shift(&mut self, change: &Change) {
        self.iter_mut().for_each(|it| it.shift(change));
    }
}

impl<T: Shift> Shift for Vec<T> {
    fn shift(&mut self, change: &Change) {
        self.iter_mut().for_each(|it| it.shift(change));
    }
}

impl<T: Shift + Clone> Shift for Arc<T> {
    fn shift(&mut self, change: &Change) {
        Arc::make_mut(self).shift(change);
    }
}

impl<A: Shift, B: Shift> Shift for (A, B) {
    fn shift(&mut self, change: &Change) {
        self.0.shift(change);
        self.1.shift(change);
    }
}

impl<A: Shift, B: Shift, C: Shift> Shift for (A, B, C) {
    fn shift(&mut self, change: &Change) {
        self.0.shift(change);
        self.1.shift(change);
        self.2.shift(change);
    }
}

impl Shift for End {
    fn shift(&mut self, change: &Change) {
        match self {
            End::Jump(_, span) | End::Branch { span, .. } | End::Return { span, .. } | End::Throw(span) => {
                span.shift(change)
            }
            End::Goto(_) | End::Halt => {}
        }
    }
}

shifts!(bool {}, usize {}, &str {}, Name {}, FunctionId {}, RecordId {});
shifts!(Body { locals, blocks, units }, Local { span }, Unit { span }, Block { instrs, end }, Instr { span });
shifts!(Items { functions, records, globals }, Function { span, name_span, attributes }, Attribute { span });
shifts!(Record { fields, span, name_span }, Field { span }, Global { span });
