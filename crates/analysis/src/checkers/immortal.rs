//! Objects that end only with the process, so that what their clean-up misses is never lost.

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Name, Record, RecordId, Storage, Type};

use super::{Layers, harm, programs};
use crate::heuristics;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Mir, Operand, Target};

/// With more files than this that name a type, it is taken to be in general use.
const MAX_FILES: usize = 12;
/// The same for the functions that name it, its bases or the classes that hold it.
const MAX_USERS: usize = 200;

/// Whether only tables that last as long as the process own objects of the record, and none ever lets one go.
pub(super) fn is_immortal(layers: Layers, record: RecordId) -> bool {
    let (program, name) = (layers.program, layers.program.record(record).name);
    let files = program.files_naming(Language::C, &name);
    if program.language(record.file) != Language::C || files.len() > MAX_FILES {
        return false;
    }
    let aliases = files.iter().flat_map(|&file| &program.items(file).aliases);
    let names = Vec::from_iter(aliases.filter(|it| it.ty.base_name() == name.as_str()).map(|it| it.name).chain([name]));
    let Some(tables) = tables(layers, &files, &names) else { return false };
    let words = [&names[..], &tables].concat();
    let mut users = layers.index.naming_in(Language::C, &words, &files).into_iter().map(|id| layers.index.mirs.of(id));
    !tables.is_empty() && !users.any(|mir| may_end_one(mir, record, &names, &tables))
}

/// Whether it is a program's own class, and no code that may recur is seen to end an object of it, or of a class that
/// has one as a part.
pub(super) fn is_never_ended(layers: Layers, record: RecordId) -> bool {
    let (program, name) = (layers.program, layers.program.record(record).name);
    let files = program.files_naming(Language::C, &name);
    if files.len() > MAX_FILES
        || heuristics::is_test_or_sample(program.path(record.file))
        || !programs::is_in_program(layers, record.file)
    {
        return false;
    }
    let records = files.iter().flat_map(|&file| &program.items(file).records);
    let has_it =
        |outer: &&Record| outer.bases.iter().chain(outer.fields.iter().map(|it| &it.ty)).any(|ty| holds(ty, &[name]));
    let bases = layers.resolver.lineage(record);
    let names =
        Vec::from_iter(records.filter(has_it).map(|it| it.name).chain(bases.iter().map(|&it| program.record(it).name)));
    let ends_one = |id: FunctionId| {
        let mir = layers.index.mirs.of(id);
        let is_owner = |local: &usize| {
            let about = &mir.body.locals[*local];
            about.storage == Storage::Automatic
                && about.ty.pointers == 0
                && !about.ty.reference
                && holds(&about.ty, &names)
        };
        let is_named =
            |value: &Operand| value.path().and_then(|it| mir.type_of(it)).is_some_and(|it| holds(it.ty, &names));
        let deletes = mir
            .calls()
            .filter(|(_, call)| matches!(mir.target(call), Target::Delete) && call.args.iter().any(is_named));
        let mut declared = (0..mir.body.locals.len()).filter(is_owner);
        // A factory or a binding hands objects to owners that are not followed.
        let made = mir.calls().filter(|(_, call)| call.written.type_args.iter().any(|ty| holds(ty, &names)));
        let uses = declared.clone().flat_map(|local| mir.ops_on(Base::Local(local)).iter().copied());
        let evictions = uses.filter(|&op| mir.ops[op].emptied().is_some());
        deletes.chain(made).map(|it| it.0).chain(evictions).any(|op| !harm::runs_once(layers, Point { mir, op }))
            || declared.any(|local| !super::singletons::is_declared_once(layers, mir, local))
    };
    let users = layers.index.naming(Language::C, &names, &|_| true);
    users.len() <= MAX_USERS && !users.into_iter().any(ends_one)
}

fn holds(ty: &Type, names: &[Name]) -> bool {
    ty.mentions(&|word| names.iter().any(|name| name.as_str() == word))
}

/// The containers of the type. `None` if one of them may end, or another record has the type as a part.
fn tables(layers: Layers, files: &[FileId], names: &[Name]) -> Option<Vec<Name>> {
    let owns = |ty: &Type| holds(ty, names) && (ty.pointers == 0 || !ty.args.is_empty()) && !ty.reference;
    let mut tables = Vec::new();
    for &file in files {
        let items = layers.program.items(file);
        tables.extend(
            items.globals.iter().filter(|it| owns(&it.ty) && it.storage != Storage::ThreadLocal).map(|it| it.name),
        );
        for (index, outer) in (0..).zip(&items.records) {
            let id = RecordId { file, index };
            let fields =
                Vec::from_iter(outer.fields.iter().filter(|it| owns(&it.ty) && it.storage == Storage::Automatic));
            let lasts = || {
                let instances = layers.statics.instances(id);
                !instances.is_empty() && instances.iter().all(|it| it.variable.storage == Storage::Static)
                    || super::singletons::is_one_per_process(layers, id)
            };
            let is_part =
                outer.bases.iter().any(|base| holds(base, names)) || fields.iter().any(|it| it.ty.args.is_empty());
            if is_part || !fields.is_empty() && !lasts() {
                return None;
            }
            tables.extend(fields.iter().map(|field| field.name));
        }
    }
    Some(tables)
}

fn may_end_one<'a>(mir: &Mir<'a>, record: RecordId, names: &[Name], tables: &[Name]) -> bool {
    let is_table = |path: &AccessPath| tables.contains(&mir.symbol(path));
    let is_value =
        |ty: &Type| ty.pointers == 0 && !ty.reference && names.iter().any(|it| ty.base_name() == it.as_str());
    let on_stack =
        mir.body.locals.iter().any(|it| it.storage == Storage::Automatic && !it.name.is_empty() && is_value(&it.ty));
    let returns = &mir.function.returns;
    let gives_away = holds(returns, names) && returns.pointers == 0 && !returns.reference;
    let ends = |op: &crate::mir::Op<'a>| {
        op.emptied().is_some_and(|it| is_table(&it))
            || op.call().is_some_and(|call| {
                let is_object = |value: &Operand| value.path().is_some_and(|it| mir.record_at(it) == Some(record));
                call.name == "delete" && matches!(mir.target(call), Target::Delete) && call.args.iter().any(is_object)
            })
    };
    on_stack || gives_away || mir.function.kind != FunctionKind::Destructor && mir.ops.iter().any(ends)
}
