//! A type whose copies would each release the same handle.

use gpulint_ir::{Copying, FunctionId, FunctionKind, Language, RecordId, Span, Storage};

use super::Layers;
use super::defect::{Defect, Fact, Wait};
use super::switched_off::has_optional_release;
use crate::bounds;
use crate::heuristics;
use crate::index::identifiers;
use crate::mir::{AccessPath, Base, Mir, Op, OpKind, Operand, Step, Target};
use crate::models::Role;
use crate::ownership::OwningRecord;

/// How far a copy is looked for.
const MAX_FILES: usize = 24;
const MAX_BYTES: usize = 36 << 10;

pub(super) fn check<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let (record, language) = (layers.program.record(owner.record), layers.program.language(owner.record.file));
    let is_c = language == Language::C;
    let by_hand = shallow_copy(layers, owner);
    let by_default = || {
        matches!(record.copying, Copying::Implicit | Copying::Defaulted)
            && (!is_c || is_copyable(layers, owner.record, 4))
    };
    if by_hand.is_none() && !by_default() {
        return Vec::new();
    }
    let copied = by_hand.or_else(|| is_c.then(|| first_copy(layers, owner.record, owner.destructor))?);
    let fact = Fact::Copyable { field: owner.field, released: owner.release.span, copied };
    let defect =
        Defect { container: record.name.to_string(), ..Defect::new(fact, record.name_span, record.name, language) };
    // A flag or a count may keep the copies from releasing.
    vec![
        defect
            .waits_if(Wait::Conditional, || !owner.release.certain || has_optional_release(layers, owner))
            .waits_if(Wait::NeverCopied, || is_c && copied.is_none() && record.copying == Copying::Implicit),
    ]
}

/// Where a copy constructor, a move constructor or `clone` takes the handle, if it neither changes its source nor calls
/// anything that might.
fn shallow_copy(layers: Layers, owner: &OwningRecord) -> Option<Span> {
    let (program, name) = (layers.program, layers.program.record(owner.record).name);
    let copies = |&&id: &&FunctionId| match (program.language(id.file), program.function(id)) {
        (Language::Rust, function) => function.name == "clone",
        (Language::C, function) => {
            function.kind == FunctionKind::Constructor
                && matches!(&function.params[..], [only] if only.ty.reference && only.ty.base_name() == name.as_str())
        }
        (Language::Python, _) => false,
    };
    layers.resolver.members(owner.record).iter().filter(copies).find_map(|&id| {
        let (mir, field) = (layers.index.mirs.of(id), Step::Field(owner.field));
        let source = mir.body.units[0].params.first().map_or(Base::This, |&param| Base::Local(param));
        let theirs = Operand::Path(AccessPath::new(source).then(field));
        let is_plain = |op: &Op| matches!(op.kind, OpKind::Copy { to, .. } if to.base != source);
        let takes = |op: &&Op| matches!(op.kind, OpKind::Copy { to, from } if to.steps() == [field] && from == theirs);
        mir.ops.iter().find(takes).filter(|_| mir.ops.iter().all(is_plain)).map(|op| op.span)
    })
}

fn first_copy(layers: Layers, record: RecordId, destructor: FunctionId) -> Option<Span> {
    let (program, name) = (layers.program, layers.program.record(record).name);
    let files =
        program.files_naming(Language::C, &name).into_iter().filter(|&file| may_copy(program.text(file), &name));
    let mut files: Vec<_> = files.take(MAX_FILES).chain([record.file]).collect();
    let is_hit = |is_hit| layers.resolver.bounds.check(destructor, bounds::USERS, is_hit);
    is_hit(files.len() > MAX_FILES);
    files.sort_unstable();
    files.dedup();
    let users = files.iter().flat_map(|&file| layers.index.naming_in(Language::C, &[name], &[file]));
    let mut budget = MAX_BYTES;
    let mut is_affordable = |code: &str| {
        let rest = (may_copy(code, &name) && !is_hit(code.len() > budget)).then(|| budget - code.len());
        rest.map(|rest| budget = rest).is_some()
    };
    users
        .filter(|&user| is_affordable(program.code(user)) && !is_shadowed(layers, user, &name))
        .find_map(|user| copied_in(layers, layers.index.mirs.of(user), record))
}

/// Whether the name is a parameter of the function's template, or of its class's.
fn is_shadowed(layers: Layers, id: FunctionId, name: &str) -> bool {
    let (program, text) = (layers.program, layers.program.text(id.file));
    let class = layers.resolver.record_of_function(id).filter(|it| it.file == id.file);
    let declares = |at: Span| {
        let head = text[..at.start as usize].rsplit([';', '{', '}']).next().unwrap_or_default();
        identifiers(head, name).any(|at| ["typename", "class"].iter().any(|it| head[..at].trim_end().ends_with(it)))
    };
    declares(program.function(id).name_span) || class.is_some_and(|it| declares(program.record(it).name_span))
}

fn is_copyable(layers: Layers, id: RecordId, depth: u8) -> bool {
    let record = layers.program.record(id);
    let copyable = |typed| {
        layers
            .resolver
            .layers(typed)
            .take_while(|layer| layer.ty.pointers == 0 && !layer.ty.reference && layer.ty.base_name() != "shared_ptr")
            .all(|layer| {
                let named = heuristics::is_uncopyable_type(layer.ty.base_name());
                !named
                    && !layers.resolver.type_is(layer, Role::Uncopyable)
                    && layers
                        .resolver
                        .record_of(layer)
                        .is_none_or(|inner| depth == 0 || is_copyable(layers, inner, depth - 1))
            })
    };
    let fields = record
        .fields
        .iter()
        .filter(|field| field.storage == Storage::Automatic)
        .filter_map(|field| layers.resolver.field_type(id, field));
    record.copying != Copying::Forbidden && layers.resolver.bases(id).chain(fields).all(copyable)
}

/// Whether the text has a container of the type, or a variable of it that is used other than through its members.
fn may_copy(text: &str, record: &str) -> bool {
    let is_used_whole = |variable: &str| {
        let whole = |&at: &usize| {
            let after = text[at + variable.len()..].trim_start();
            after.starts_with([',', ')', ';', '}']) && text[..at].trim_end().ends_with(['(', ',', '=', '{'])
        };
        identifiers(text, variable).any(|at| whole(&at))
    };
    identifiers(text, record).any(|at| {
        let after = text[at + record.len()..].trim_start_matches(|next: char| next.is_whitespace() || next == '&');
        let variable = after.split(|next: char| !next.is_alphanumeric() && next != '_').next().unwrap_or_default();
        variable.is_empty() && !after.starts_with("::")
            || !variable.is_empty() && is_used_whole(variable)
            || !variable.is_empty() && after[variable.len()..].trim_start().starts_with(['=', '[', ','])
    })
}

fn copied_in<'a>(layers: Layers<'a>, mir: &Mir<'a>, record: RecordId) -> Option<Span> {
    let is_object = |path: &AccessPath| {
        mir.type_of(path)
            .map(|typed| layers.resolver.unalias(typed))
            .is_some_and(|typed| !typed.is_indirect() && layers.resolver.record_of(typed) == Some(record))
    };
    let named_object =
        |value: &Operand| matches!(value, Operand::Path(path) if !mir.is_temporary(path) && is_object(path));
    let copies = |op: &&Op<'a>| match &op.kind {
        // A vector copies when it grows, even what was built in place.
        OpKind::Insert { to, value, .. } => {
            let container = &to.prefix(to.steps().len().saturating_sub(1));
            let vector =
                mir.type_of(container).is_some_and(|typed| layers.resolver.unalias(typed).ty.base_name() == "vector");
            let reserved = mir.calls().any(|(_, call)| call.name == "reserve" && call.receiver == Some(*container));
            is_object(to) && (vector && !reserved || matches!(value, Operand::Path(path) if is_object(path)))
        }
        OpKind::Copy { to, from } => {
            to.as_local().is_some_and(|local| !mir.is_temporary(to) && !mir.body.locals[local].ty.reference)
                && named_object(from)
                && is_object(to)
        }
        // One that converts gives a kernel its pointer.
        OpKind::Call(call) if call.is_launch() => {
            call.args.iter().any(named_object) && layers.resolver.methods(record, "operator".into()).is_empty()
        }
        // `buffer = Buffer(size)` copies a temporary, which then ends.
        OpKind::Call(call) if matches!(mir.target(call), Target::Construct { heap: false, .. }) => {
            let target = mir.target(call);
            let is_assigned = |to: AccessPath| match to.as_local() {
                Some(local) => {
                    mir.definitions[local].iter().any(|it| it.span.end < op.span.start) && !mir.is_temporary(&to)
                }
                None => to.last_field().is_some() && mir.function.kind != FunctionKind::Constructor,
            };
            let is_copy = matches!(&call.args[..], [only] if named_object(only));
            let is_filled = || layers.lives.any_acquires(target.functions());
            let to = call.dest.filter(|to| is_object(to) && mir.type_of(to).is_some_and(|it| !it.ty.reference));
            matches!(*target, Target::Construct { record: made, .. } if made == Some(record))
                && to.is_some_and(|to| is_copy || is_assigned(to) && is_filled())
        }
        OpKind::Call(call) if call.api.is_none() && call.args.iter().any(named_object) => {
            let by_value = |&callee: &FunctionId| {
                let function = layers.program.function(callee);
                let takes = |(param, value): (&gpulint_ir::Param, &Operand)| {
                    !param.ty.reference
                        && param.ty.pointers == 0
                        && param.ty.base_name() == layers.program.record(record).name.as_str()
                        && named_object(value)
                };
                function.kind != FunctionKind::Destructor && function.params.iter().zip(&call.args).any(takes)
            };
            let callees = mir.target(call).certain_functions();
            !callees.is_empty() && callees.iter().all(by_value)
        }
        _ => false,
    };
    mir.ops.iter().find(copies).map(|op| op.span)
}
