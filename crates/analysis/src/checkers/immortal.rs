//! Objects that end only with the process, so that what their clean-up misses is never lost.

use gpulint_ir::{FileId, FunctionKind, Language, Name, RecordId, Storage, Type};

use super::{Layers, harm};
use crate::mir::{AccessPath, Mir, Operand, Target};

/// With more files than this that name a type, it is taken to be in general use.
const MAX_FILES: usize = 12;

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
                    || harm::is_one_per_process(layers, id)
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
