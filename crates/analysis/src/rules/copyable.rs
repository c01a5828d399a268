//! `copyable-owner`: a type whose copies would each release the same handle.

use std::sync::Arc;

use gpulint_ir::{Copying, FileId, FunctionId, FunctionKind, Language, Name, RecordId, Span, Storage};

use super::{COPYABLE_OWNER, Found};
use crate::engine::Engine;
use crate::finding::Finding;
use crate::lasting::Releaser;
use crate::models::Role;
use crate::naming;
use crate::path::{Path, Val};
use crate::view::{OpKind, View};

/// How far a copy is looked for.
const MAX_FILES: usize = 24;
const MAX_BYTES: usize = 36 << 10;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    found.each_releaser(|releaser| judge(found, releaser).into_iter().collect())
}

fn judge<'a>(found: &Found<'_, 'a>, releaser: &Releaser<'a>) -> Option<Finding> {
    let engine = found.engine;
    let (record, language) = (engine.program.record(releaser.record), engine.program.language(releaser.record.file));
    let copy = first_copy(engine, releaser.record)?;
    let message = format!("`{}` releases `{}` when it is destroyed, and can be copied", record.name, releaser.field);
    let help = match language {
        Language::Rust => "remove the derived `Clone`, or write one that retains or duplicates the handle",
        _ => "delete the copy constructor and copy assignment, and add moves that empty the source",
    };
    let finding = Finding::new(&COPYABLE_OWNER, record.name_span, &record.name, message)
        .label("each copy releases the same handle")
        .with(releaser.release.span, "released here")
        .with(copy, "copied here")
        .help(help);
    // A flag or a count may keep the copies from releasing.
    let conditional = !releaser.release.certain;
    Some(
        Finding { container: record.name.to_string(), ..finding }
            .pedantic_if(conditional || language == Language::C && copy.is_none()),
    )
}

/// `None` for a record that cannot be copied field by field.
pub(super) fn first_copy(engine: &Engine, id: RecordId) -> Option<Option<Span>> {
    engine.copies.get(id, || search(engine, id))
}

fn search(engine: &Engine, id: RecordId) -> Option<Option<Span>> {
    let (record, language) = (engine.program.record(id), engine.program.language(id.file));
    if !matches!(record.copying, Copying::Implicit | Copying::Defaulted)
        || language == Language::C && !is_copyable(engine, id, 4)
    {
        return None;
    }
    if language != Language::C {
        return Some(None);
    }
    let files = engine.program.files_naming(language, &record.name).into_iter();
    let mut files: Vec<_> = files
        .filter(|&file| may_copy(engine.program.text(file), &record.name))
        .take(MAX_FILES)
        .chain([id.file])
        .collect();
    files.sort_unstable();
    files.dedup();
    let users = engine.each(&files, |&file| vec![copiers(engine, file, record.name)]);
    let mut budget = MAX_BYTES;
    let is_affordable = |&&(_, length): &&(_, usize)| budget.checked_sub(length).map(|rest| budget = rest).is_some();
    let users: Vec<_> = users.iter().flat_map(|users| users.iter()).filter(is_affordable).map(|user| user.0).collect();
    let copy_in = |&user: &_| Vec::from_iter(copied_in(engine, &engine.view(user), id));
    Some(engine.each(&users, copy_in).first().copied())
}

/// The functions of a file that may copy a record of this name, each with its length.
fn copiers(engine: &Engine, file: FileId, record: Name) -> Arc<[(FunctionId, usize)]> {
    engine.copiers.get((file, record), || {
        let users = engine.functions_in(&engine.search_in(Language::C, &[record], &[file]), file);
        let codes = users.into_iter().map(|user| (user, engine.code_of(user)));
        let likely = codes.filter(|(_, code)| code.len() <= MAX_BYTES && may_copy(code, &record));
        likely.map(|(user, code)| (user, code.len())).collect()
    })
}

fn is_copyable(engine: &Engine, id: RecordId, depth: u8) -> bool {
    let record = engine.program.record(id);
    let copyable = |typed| {
        engine
            .layers(typed)
            .take_while(|layer| layer.ty.pointers == 0 && !layer.ty.reference && layer.ty.base_name() != "shared_ptr")
            .all(|layer| {
                let named =
                    naming::has_stem(layer.ty.base_name(), &["noncopy", "nocopy", "uncopy", "non_copy", "moveonly"]);
                !named
                    && !engine.type_is(layer, Role::Uncopyable)
                    && engine.record_of(layer).is_none_or(|inner| depth == 0 || is_copyable(engine, inner, depth - 1))
            })
    };
    let fields = record
        .fields
        .iter()
        .filter(|field| field.storage == Storage::Automatic)
        .filter_map(|field| engine.field_type(id, field));
    record.copying != Copying::Forbidden && engine.bases(id).chain(fields).all(copyable)
}

/// Whether the text has a container of the type, or a variable of it that is used other than through its members.
fn may_copy(text: &str, record: &str) -> bool {
    let is_used_whole = |variable: &str| {
        let whole = |&at: &usize| {
            let after = text[at + variable.len()..].trim_start();
            after.starts_with([',', ')', ';', '}']) && text[..at].trim_end().ends_with(['(', ',', '=', '{'])
        };
        naming::identifiers(text, variable).any(|at| whole(&at))
    };
    naming::identifiers(text, record).any(|at| {
        let after = text[at + record.len()..].trim_start_matches(|next: char| next.is_whitespace() || next == '&');
        let variable = after.split(|next: char| !next.is_alphanumeric() && next != '_').next().unwrap_or_default();
        variable.is_empty() && !after.starts_with("::")
            || !variable.is_empty() && is_used_whole(variable)
            || !variable.is_empty() && after[variable.len()..].trim_start().starts_with(['=', '[', ','])
    })
}

fn copied_in<'a>(engine: &Engine<'a>, view: &View<'a>, record: RecordId) -> Option<Span> {
    let is_object = |path: &Path| {
        engine
            .type_of(view, path)
            .map(|typed| engine.unalias(typed))
            .is_some_and(|typed| !typed.indirect && engine.record_of(typed) == Some(record))
    };
    let named_object = |value: &Val| matches!(value, Val::Path(path) if !view.is_temporary(path) && is_object(path));
    let copies = |op: &&crate::view::Op<'a>| match &op.kind {
        // A vector copies when it grows, even what was built in place.
        OpKind::Insert { container, value, .. } => {
            let vector =
                engine.type_of(view, container).is_some_and(|typed| engine.unalias(typed).ty.base_name() == "vector");
            let reserved = view.calls().any(|(_, call)| call.name == "reserve" && call.receiver == Some(*container));
            is_object(&container.any_element())
                && (vector && !reserved || matches!(value, Val::Path(path) if is_object(path)))
        }
        OpKind::Copy { to, from } => {
            to.as_local().is_some_and(|local| !view.is_temporary(to) && !view.body.locals[local].ty.reference)
                && named_object(from)
                && is_object(to)
        }
        OpKind::Call(call) if call.api.is_none() && call.args.iter().any(named_object) => {
            let by_value = |&callee: &gpulint_ir::FunctionId| {
                let function = engine.program.function(callee);
                let takes = |(param, value): (&gpulint_ir::Param, &Val)| {
                    !param.ty.reference
                        && param.ty.pointers == 0
                        && param.ty.base_name() == engine.program.record(record).name.as_str()
                        && named_object(value)
                };
                function.kind != FunctionKind::Destructor && function.params.iter().zip(&call.args).any(takes)
            };
            let callees = engine.target(view, call).certain_functions();
            !callees.is_empty() && callees.iter().all(by_value)
        }
        _ => false,
    };
    view.ops.iter().find(copies).map(|op| op.span)
}
