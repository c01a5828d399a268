//! Requests that are not their caller's to release.

use super::Finder;
use crate::mir::{AccessPath, Base, Call, OpKind, Operand};
use crate::models::{Api, Role};

impl<'a> Finder<'_, 'a> {
    /// Whether a request may be released by a callback, or lives in the caller's storage.
    pub(super) fn has_callback(&self, call: &Call<'a>) -> bool {
        let mir = self.mir;
        let may_release = |value: &Operand| {
            let name = value.path().and_then(|path| mir.dotted(path));
            let callback = name.and_then(|name| mir.lookup(name).iter().find_map(crate::resolve::as_function));
            callback.map(|id| mir.of(id)).is_none_or(|callback| {
                let request = callback.body.units[0].params.first().map(|&param| Base::Local(param));
                let passes_on = |request: Base| {
                    callback
                        .ops_on(request)
                        .iter()
                        .any(|&op| callback.ops[op].inputs().contains(&AccessPath::new(request)))
                };
                request.is_none_or(passes_on)
                    || callback.calls().any(|(_, call)| call.api.is_none_or(Api::has_lifetime_effect))
            })
        };
        let sets_callback = |params: &AccessPath| {
            let is_callback = |to: &AccessPath| to.fields().any(|(_, name)| mir.models.name_is(&name, Role::Callback));
            mir.ops_on(params.base).iter().any(|&op| match &mir.ops[op].kind {
                OpKind::Copy { to, from: Operand::Path(from) } if is_callback(to) && mir.is_temporary(from) => {
                    let parts = mir.ops_on(from.base).iter().filter(|&&part| part < op);
                    parts.into_iter().any(|&part| match &mir.ops[part].kind {
                        OpKind::Copy { from, .. } => *from != Operand::Unknown && may_release(from),
                        _ => true,
                    })
                }
                OpKind::Copy { to, from } => is_callback(to) && may_release(from),
                _ => mir.ops[op].dest().is_some_and(|to| is_callback(&to)),
            })
        };
        let is_function = |value: &&Operand| {
            let name = value.path().and_then(|path| mir.dotted(path));
            name.is_some_and(|name| mir.lookup(name).iter().any(|item| crate::resolve::as_function(item).is_some()))
        };
        if let Some(callback) = call.args.iter().find(is_function) {
            return may_release(callback);
        }
        match call.args.last() {
            Some(Operand::Address(params)) => {
                params.as_local().is_none() || mir.is_from_parameter(params) || sets_callback(params)
            }
            Some(callback @ Operand::Path(_)) => may_release(callback),
            Some(Operand::Closure(_)) => true,
            _ => false,
        }
    }
}
