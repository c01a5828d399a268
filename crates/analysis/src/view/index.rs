//! Which operations mention a variable or field, so that a long function is not read once for each handle.

use gpulint_ir::{Callee, Name, last_segment};
use rustc_hash::FxHashMap;

use super::{OpId, OpKind, View};
use crate::path::{Base, Val};

#[derive(Default)]
pub(super) struct Index {
    by_base: FxHashMap<Base, Vec<OpId>>,
    by_name: FxHashMap<Name, Vec<OpId>>,
    /// These may reach any variable, through a closure.
    capturing: Vec<OpId>,
}

impl View<'_> {
    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for (id, op) in self.ops.iter().enumerate() {
                let add = |ops: &mut Vec<OpId>| ops.extend((ops.last() != Some(&id)).then_some(id));

                for path in op.inputs().into_iter().chain(op.dest()).chain(op.evicted()) {
                    add(index.by_base.entry(path.base).or_default());
                    let base = match path.base {
                        Base::Global(name) => Some(last_segment(name).into()),
                        Base::Static(..) => Some(Name::default()),
                        _ => None,
                    };
                    path.fields()
                        .map(|(_, name)| name)
                        .chain(base)
                        .for_each(|name| add(index.by_name.entry(name).or_default()));
                }
                let closure = |value: &Val| matches!(value, Val::Closure(_));
                let captures = match &op.kind {
                    OpKind::Copy { from, .. } | OpKind::Insert { value: from, .. } => closure(from),
                    OpKind::Call(call) => {
                        call.args.iter().any(closure) || matches!(call.written.callee, Callee::Value(_))
                    }
                    _ => false,
                };
                if captures {
                    index.capturing.push(id);
                }
            }
            index
        })
    }

    /// The operations that may read or write something under `base`, in order.
    pub(crate) fn ops_on(&self, base: Base) -> Vec<OpId> {
        merged(self.index().by_base.get(&base), Some(&self.index().capturing))
    }

    /// Whether an operation may reach any variable, through a closure.
    pub(crate) fn captures(&self, op: OpId) -> bool {
        self.index().capturing.binary_search(&op).is_ok()
    }

    pub(crate) fn may_touch(&self, op: OpId, base: Base) -> bool {
        let index = self.index();
        index.by_base.get(&base).into_iter().chain([&index.capturing]).any(|ops| ops.binary_search(&op).is_ok())
    }

    /// The operations that mention a field or global of this name, or any static local, in order.
    pub(crate) fn ops_naming(&self, name: Name) -> Vec<OpId> {
        merged(self.index().by_name.get(&name), self.index().by_name.get(&Name::default()))
    }
}

fn merged(first: Option<&Vec<OpId>>, second: Option<&Vec<OpId>>) -> Vec<OpId> {
    let mut ops: Vec<OpId> = first.into_iter().chain(second).flatten().copied().collect();
    ops.sort_unstable();
    ops.dedup();
    ops
}
