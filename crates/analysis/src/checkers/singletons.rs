//! Records of which a process makes only one object, or one for each device.

use gpulint_ir::{FunctionId, FunctionKind, LocalId, RecordId, Storage, Type};

use super::Layers;
use super::harm::{CLIMB, is_called_once, is_once, speaks_for};
use crate::bounds;
use crate::index::Point;
use crate::mir::{Base, Guard, Mir, OpId, OpKind, Operand, Target};
use crate::ownership::Instance;

/// With more files than this that name a type, it is not one for the process.
const MAX_FILES: usize = 40;
/// How many records deep an object may lie inside one that is made once.
const NESTING: u8 = 2;

/// Whether every object of a record is made by code that runs once.
pub(super) fn is_one_per_process(layers: Layers, record: RecordId) -> bool {
    is_made_within(layers, record, CLIMB)
}

pub(super) fn is_made_within(layers: Layers, record: RecordId, climb: u8) -> bool {
    is_made_by_one_off_code(layers, record, NESTING, climb)
}

fn is_made_by_one_off_code(layers: Layers, record: RecordId, nesting: u8, climb: u8) -> bool {
    let (program, name) = (layers.program, layers.program.record(record).name);
    let language = program.language(record.file);
    let files = program.files_naming(language, &name);
    let names = |ty: &Type| ty.mentions(&|word| word == name.as_str());
    if files.len() > MAX_FILES {
        if let Some(&member) = layers.resolver.members(record).first() {
            layers.resolver.bounds.check(member, bounds::USERS, true);
        }
        return false;
    }
    let mut is_part = false;
    for &file in &files {
        let items = program.items(file);
        if items.aliases.iter().any(|alias| alias.name != name && names(&alias.ty)) {
            return false;
        }
        for (index, outer) in (0..).zip(&items.records) {
            let by_value = outer.fields.iter().filter(|it| it.ty.pointers == 0 && it.storage == Storage::Automatic);
            let bases = outer.bases.iter().filter(|_| RecordId { file, index } != record);
            let mut parts = bases.chain(by_value.map(|field| &field.ty)).filter(|ty| names(ty));
            let Some(part) = parts.next() else { continue };
            let is_single = part.base_name() == name.as_str() && !part.array;
            if !is_single
                || nesting == 0
                || !is_made_by_one_off_code(layers, RecordId { file, index }, nesting - 1, climb)
            {
                return false;
            }
            is_part = true;
        }
    }
    let (mut makings, mut locals) = (Vec::new(), Vec::new());
    for mir in layers.index.naming_in(language, &[name], &files).into_iter().map(|id| layers.index.mirs.of(id)) {
        for (op, call) in mir.calls() {
            match mir.target(call) {
                Target::Construct { record: made, .. } if *made == Some(record) => makings.push(Point { mir, op }),
                // A factory or a binding may make any number.
                _ if call.written.type_args.iter().any(names) => return false,
                _ => {}
            }
        }
        let declared = (0..mir.body.locals.len()).filter(|&local| {
            let about = &mir.body.locals[local];
            about.storage == Storage::Automatic
                && mir.parameter(local).is_none()
                && names(&about.ty)
                && about.ty.pointers == 0
                && !about.ty.reference
        });
        for local in declared {
            // `objects.emplace_back(…)` makes one without naming its type.
            let adds = |&&op: &&OpId| matches!(mir.ops[op].kind, OpKind::Insert { .. });
            makings.extend(mir.ops_on(Base::Local(local)).iter().filter(adds).map(|&op| Point { mir, op }));
            locals.push((mir, local));
        }
    }
    // A member's initialiser makes the part that has been counted.
    makings.retain(|point| {
        !(is_part
            && point.mir.function.kind == FunctionKind::Constructor
            && point.mir.ops[point.op].dest().is_none_or(|it| it.base == Base::This))
    });
    // A static object of a library's class may be one of many, unless the class itself keeps it, as a singleton does.
    let is_the_one = |it: &Instance| {
        let is_singleton = || it.local.is_some_and(|(home, _)| layers.resolver.members(record).contains(&home));
        it.single && it.variable.storage == Storage::Static && (nesting < NESTING || is_singleton())
    };
    (is_part
        || !makings.is_empty()
        || !locals.is_empty()
        || layers.statics.instances(record).iter().any(is_the_one)
        || is_kept_by_base(layers, record))
        && makings.into_iter().all(|point| {
            speaks_for(layers, point.mir, record.file)
                && (is_once(layers, point, climb) || fills_table(layers, point, climb))
        })
        && locals
            .into_iter()
            .all(|(mir, local)| speaks_for(layers, mir, record.file) && is_declared_within(layers, mir, local, climb))
}

/// `struct Log : Singleton<Log>`, whose base returns a static object of its template argument.
fn is_kept_by_base(layers: Layers, record: RecordId) -> bool {
    let name = layers.program.record(record).name;
    let gives_static = |&id: &FunctionId| {
        let mir = layers.index.mirs.of(id);
        let mut returned = mir.ops_on(Base::Return).iter().flat_map(|&op| mir.ops[op].inputs());
        returned.any(|it| matches!(it.base, Base::Static(..)) && mir.record_at(&it).is_none())
    };
    let bases = layers.resolver.bases(record).filter(|base| base.ty.args.iter().any(|it| it.name == name));
    bases
        .filter_map(|base| layers.resolver.record_of(base))
        .any(|it| layers.resolver.members(it).iter().any(gives_static))
}

/// Whether the scope of a local is entered only once.
pub(super) fn is_declared_once<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, local: LocalId) -> bool {
    is_declared_within(layers, mir, local, CLIMB)
}

fn is_declared_within<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, local: LocalId, climb: u8) -> bool {
    // Only an inner scope has operations for its end.
    let ends = (0..mir.ops.len()).filter(|&op| matches!(mir.ops[op].kind, OpKind::Drop(ended) if ended == local));
    let mut ends = ends.peekable();
    match (ends.peek(), mir.body.locals[local].unit) {
        (Some(_), _) => ends.all(|op| is_once(layers, Point { mir, op }, climb)),
        (None, 0) => is_called_once(layers, mir.id, climb),
        (None, _) => mir.ops_on(Base::Local(local)).first().is_none_or(|&op| is_once(layers, Point { mir, op }, climb)),
    }
}

/// Whether code that runs once makes an object in a counting loop and puts it in a table, as for each device.
fn fills_table<'a>(layers: Layers<'a>, Point { mir, op }: Point<'a>, climb: u8) -> bool {
    let made = mir.ops[op].dest().map(Operand::Path);
    let is_kept = mir
        .ops
        .get(op + 1)
        .is_some_and(|next| matches!(next.kind, OpKind::Insert { value, .. } if Some(value) == made));
    let Some(id) = mir.cfg.only_loop(mir.ops[op].block) else { return false };
    let empties = |op: &crate::mir::Op| op.evicted().is_some() && mir.cfg.is_in_loop(op.block, id);
    is_kept
        && (mir.test(mir.body.loops[id].header).is_ordering() || mir.loop_counter(id).is_some())
        && !mir.ops.iter().any(empties)
        && mir.unit_of(op) == 0
        && is_called_once(layers, mir.id, climb)
}

/// `if (!part) part = new Part;` in a method of the process's one object, which never lets that part go.
pub(super) fn is_lazy_member<'a>(layers: Layers<'a>, Point { mir, op }: Point<'a>, climb: u8) -> bool {
    let (Some(record), Some(field), Some(climb)) = (mir.record, mir.ops[op].dest(), climb.checked_sub(1)) else {
        return false;
    };
    let is_unset = |guard: &Guard| {
        let test = mir.test(guard.block);
        test.against_zero() == Some(field) && test.when_equal() == Some(guard.outcome)
    };
    let changes_it = |&id: &FunctionId| {
        let (name, kind) = (mir.symbol(&field), layers.program.function(id).kind);
        kind == FunctionKind::Method && layers.index.names(id, &name) && {
            let other = mir.of(id);
            let mut ops =
                other.ops_naming(name).iter().filter(|&&it| (id, it) != (mir.id, op)).map(|&it| &other.ops[it]);
            ops.any(|it| it.may_write(&field) || it.emptied() == Some(field))
        }
    };
    field.base == Base::This
        && mir.cfg.guards(mir.ops[op].block).iter().any(is_unset)
        && !layers.resolver.members(record).iter().any(changes_it)
        && is_made_within(layers, record, climb)
}
