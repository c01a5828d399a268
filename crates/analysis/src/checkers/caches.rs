//! A long-lived container that gains a GPU resource for every new key and never loses one.

use gpulint_ir::{self as ir, FunctionId, FunctionKind, InstrKind, Language, Place, Projection, Span, Storage, Value};

use super::defect::{Cache, Defect, Fact, Wait};
use super::{Layers, harm, tensors};
use crate::heuristics;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpKind, Operand, Owner, Scope, Step, Store};
use crate::models::{Gives, Kind, Role};
use crate::ownership::{Instance, OwningRecord};

/// How many copies and helpers a key or a container is followed back through.
const DEPTH: u8 = 3;

/// As often that of a weight, of which there are only so many.
const ADDRESS: &str = "address";
const WORK_ID: &str = "id";
/// The whole shape of an argument, which changes with the data. Other sizes are as often settings.
const SHAPE: &str = "shape";
/// So does the length of a sequence.
const LENGTH: &str = "length";
/// One entry of an argument's shape, which may be either.
const DIMENSION: &str = "dimension";

struct Insertion {
    container: AccessPath,
    key: Operand,
    /// `None` where reading a missing key inserts.
    value: Option<Operand>,
    span: Span,
}

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let has_objects = || mir.language != Language::C && layers.index.may_use(mir.file(), |api| api.is(Role::GpuObject));
    let names_object = || {
        let is_object = |ty| {
            mir.typed(ty).is_some_and(|typed| {
                layers.resolver.layers(typed).any(|it| layers.resolver.type_is(it, Role::GpuObject))
            })
        };
        mir.calls().any(|(_, call)| {
            call.is(Role::GpuObject)
                || call
                    .args
                    .iter()
                    .filter_map(|it| mir.dotted(it.path()?))
                    .any(|it| layers.resolver.model(mir.file(), it).is_some_and(|api| api.is(Role::GpuObject)))
        }) || mir.body.locals.iter().any(|local| is_object(&local.ty))
    };
    if !(layers.lives.of(mir.id).iter().any(|life| life.is_handed_on())
        || has_objects() && names_object()
        || makes_tensor(mir))
    {
        return Vec::new();
    }
    let mut defects: Vec<_> =
        insertions(mir).iter().filter_map(|insertion| judge(layers, mir, insertion, false)).collect();
    defects.extend(memoised(layers, mir));
    defects
}

/// The static tables of a C++ type that releases in its destructor.
pub(super) fn in_record<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let is_c = layers.program.language(owner.record.file) == Language::C;
    let tables = layers
        .statics
        .instances(owner.record)
        .iter()
        .filter(|it| is_c && !it.single && it.variable.storage == Storage::Static);
    let each = |table: &Instance| {
        let name = table.variable.name;
        let users = match table.local {
            Some((function, _)) => vec![function],
            None => {
                layers.index.naming_in(Language::C, &[name], &layers.program.includers(table.variable.declaration.file))
            }
        };
        users.into_iter().map(|id| layers.index.mirs.of(id)).find_map(|mir| {
            // Objects that are kept by a size are mostly a bounded set of plans.
            let is_meant = |it: &&Insertion| {
                it.container.is_static()
                    && mir.symbol(&it.container) == name
                    && matches!(unbounded(mir, &it.key, DEPTH), Some(("stream" | "thread", _)))
            };
            insertions(mir).iter().filter(is_meant).find_map(|insertion| judge(layers, mir, insertion, true))
        })
    };
    tables.filter_map(each).collect()
}

fn makes_tensor(mir: &Mir) -> bool {
    mir.calls().any(|(_, call)| mir.makes_device_tensor(call)) && tensors::may_cache(mir.program, mir.id)
}

/// The calls that made a value or, if it is a tuple or a list, its parts. What is no local is read where it is written.
fn made_into<'m, 'a>(mir: &'m Mir<'a>, value: &Operand, at: Option<Span>) -> Vec<&'m Call<'a>> {
    let Some(whole) = value.path() else { return Vec::new() };
    let is_there = |&&op: &&usize| whole.as_local().is_some() || at.is_none_or(|at| mir.ops[op].span == at);
    let parts = mir.ops_on(whole.base).iter().filter(is_there).filter_map(|&op| match &mir.ops[op].kind {
        OpKind::Copy { to, from: Operand::Path(from) } if to.base == whole.base => {
            mir.source(from, mir.ops[op].block, op)
        }
        OpKind::Call(call) if call.dest == Some(*whole) => Some(op),
        _ => None,
    });
    // `ones(…).tril()` is where its receiver is.
    let receivers_maker = |call: &&'m Call<'a>| {
        let stays = mir.work(call).is_none_or(|work| work.gives != Some(Gives::Host) && work.to.is_none());
        let receiver = call.receiver.filter(|it| stays && mir.language == Language::Python && mir.is_temporary(it));
        mir.ops[mir.maker(&receiver?)?].call()
    };
    parts.flat_map(|op| std::iter::successors(mir.ops[op].call(), receivers_maker).take(DEPTH.into())).collect()
}

fn insertions(mir: &Mir) -> Vec<Insertion> {
    let mut all: Vec<Insertion> = Vec::new();
    for op in &mir.ops {
        let OpKind::Insert { to, ref key, value } = op.kind else { continue };
        let container = to.prefix(to.steps().len().saturating_sub(1));
        let entry = key.as_deref().map(|&key| (key, value)).or_else(|| entry(mir, &container, &value));
        all.extend(entry.map(|(key, value)| Insertion { container, key, value: Some(value), span: op.span }));
    }
    let mut entries = Vec::new();
    let mut read = |place: &Place, span: Span, value| {
        let is_key = |(_, step): &(usize, &Projection)| matches!(step, Projection::Index(ir::Operand::Place(_)));
        for (at, step) in place.projections.iter().enumerate().filter(is_key) {
            let Projection::Index(key) = step else { continue };
            let container = mir.path(&Place { root: place.root, projections: place.projections[..at].into() });
            all.push(Insertion { container, key: mir.operand(key), value, span });
        }
    };
    for block in mir.cfg.order.iter().map(|&block| &mir.body.blocks[block]) {
        for instr in &block.instrs {
            match &instr.kind {
                InstrKind::Assign(_, Value::Use(ir::Operand::Place(place))) => read(place, instr.span, None),
                InstrKind::Assign(place, Value::Aggregate(..)) => {
                    read(place, instr.span, Some(Operand::Path(mir.path(place))));
                }
                InstrKind::Call(call) => {
                    if let ir::Callee::Method(place, name) = &call.callee {
                        read(place, instr.span, None);
                        // Rust's `cache.entry(key).or_insert_with(make)`.
                        if let ("entry", [key], Language::Rust) = (name.as_str(), &call.args[..], mir.language) {
                            let (key, value) = (mir.operand(&key.value), Some(Operand::Unknown));
                            entries.push(Insertion { container: mir.path(place), key, value, span: instr.span });
                        }
                    }
                    // `cache[key] = make()` and `make(&cache[key])`.
                    let outs = call
                        .args
                        .iter()
                        .filter_map(|it| if let ir::Operand::Address(place) = &it.value { Some(place) } else { None });
                    outs.chain(&call.dest)
                        .for_each(|place| read(place, instr.span, Some(Operand::Path(mir.path(place)))));
                }
                _ => {}
            }
        }
        if let ir::End::Return { value: Some(ir::Operand::Place(place)), span, .. } = &block.end {
            read(place, *span, None);
        }
    }
    all.extend(entries);
    all
}

/// The key and the value in `table.insert({key, value})`.
fn entry(mir: &Mir, table: &AccessPath, pair: &Operand) -> Option<(Operand, Operand)> {
    let pair = pair.path().filter(|it| mir.is_temporary(it))?;
    let part = |index| {
        let made = mir.ops_on(pair.base).iter().map(|&op| &mir.ops[op].kind);
        made.into_iter().find_map(|kind| match *kind {
            OpKind::Copy { to, from } if to == pair.then(Step::Index(index)) => Some(from),
            _ => None,
        })
    };
    part(0).zip(part(1)).filter(|_| mir.type_of(table).is_some_and(|it| mir.resolver.type_is(it, Role::Keyed)))
}

/// What makes a key unbounded, and whether the key is itself a GPU object that the entry keeps alive.
fn unbounded(mir: &Mir, key: &Operand, depth: u8) -> Option<(&'static str, bool)> {
    let path = key.path()?;
    if let Some(typed) = mir.type_of(path) {
        let name = typed.ty.base_name();
        if name == "ThreadId" || typed.ty.name.ends_with("thread::id") {
            return Some(("thread", false));
        }
        if mir.resolver.type_is(typed, Role::GpuObject) && !name.contains("Context") {
            return Some((if name.contains("Queue") { "queue" } else { "GPU object" }, true));
        }
        if mir.models.handle_type(name).is_some_and(|id| mir.models.resource(id).is_queue()) {
            return Some(("stream", false));
        }
    }
    if mir.language == Language::Python
        && mir.is_from_parameter(path)
        && path.steps() == [Step::Field(SHAPE.into())]
        && !path.many
    {
        return Some((SHAPE, false));
    }
    if mir.language == Language::Python
        && mir.is_from_parameter(path)
        && matches!(path.steps(), [Step::Field(name), _] if *name == SHAPE)
    {
        return Some((DIMENSION, false));
    }
    if mir.language == Language::Python && mir.is_from_parameter(path) && heuristics::is_length(&mir.symbol(path)) {
        return Some((LENGTH, false));
    }
    let is_size = if mir.language == Language::C { heuristics::is_size } else { heuristics::is_extent };
    if is_size(&mir.symbol(path)) {
        return Some(("size", false));
    }
    let names = [mir.symbol(&path.prefix(0))].into_iter().chain(path.fields().map(|(_, name)| name));
    if heuristics::is_work_id(&Vec::from_iter(names.map(|name| name.as_str())).join(".")) {
        return Some((WORK_ID, false));
    }
    let ops = if depth > 0 && path.base_local().is_some() { mir.ops_on(path.base) } else { &[] };
    let mut makers =
        ops.iter().map(|&op| &mir.ops[op]).filter(|op| op.dest().is_some_and(|dest| dest.base == path.base));
    makers.find_map(|op| match &op.kind {
        OpKind::Call(call) if call.is(Role::ThreadId) => Some(("thread", false)),
        OpKind::Call(call) if call.is(Role::RawPointer) || call.path == "id" && call.receiver.is_none() => {
            Some((ADDRESS, false))
        }
        OpKind::Call(call)
            if mir.language == Language::Python
                && heuristics::is_extent(call.name)
                && call.receiver.is_some_and(|on| mir.is_from_parameter(&on)) =>
        {
            Some(("size", false))
        }
        OpKind::Call(call) if call.name == "id" => unbounded(mir, &Operand::Path(call.receiver?), depth - 1),
        OpKind::Copy { from, .. } => unbounded(mir, from, depth - 1),
        _ => None,
    })
}

/// The owner that a container is, looking through a helper that returns it.
fn container_owner<'a>(
    mir: &'a Mir<'a>,
    container: &AccessPath,
    depth: u8,
) -> Option<(Owner, AccessPath, &'a Mir<'a>)> {
    if let Some((owner, _)) = mir.owners(container).pop().filter(|_| container.base_local().is_none()) {
        return Some((owner, *container, mir));
    }
    let mut made = mir
        .ops_on(container.base)
        .iter()
        .map(|&op| &mir.ops[op])
        .filter(|op| depth > 0 && op.dest() == Some(*container));
    made.find_map(|op| match &op.kind {
        OpKind::Copy { from, .. } => container_owner(mir, from.path()?, depth - 1),
        OpKind::Call(call) => {
            let helper = mir.of(*mir.target(call).certain_functions().first()?);
            let mut returned = helper.ops_on(Base::Return).iter().flat_map(|&op| helper.ops[op].inputs());
            returned.find_map(|path| container_owner(helper, &path, depth - 1))
        }
        _ => None,
    })
}

fn judge<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, insertion: &Insertion, of_owners: bool) -> Option<Defect<'a>> {
    let resolver = layers.resolver;
    let (key, keeps_key) = unbounded(mir, &insertion.key, DEPTH)?;
    let (owner, path, home) = container_owner(mir, &insertion.container, DEPTH)?;
    let typed = home.type_of(&path);
    let type_name = typed.map_or("", |typed| typed.ty.base_name());
    let makes_default =
        type_name == "defaultdict" || typed.is_none() && home.calls().any(|(_, call)| call.name == "defaultdict");
    let is_in_it = |store: &Store| {
        store.owner == owner
            || path.is_bare() && path.is_static() && store.root.is_some_and(|root| root.name == owner.name)
    };
    let life = layers.lives.of(mir.id).iter().find(|life| life.stores.iter().any(is_in_it));
    let makers = insertion.value.map(|value| made_into(mir, &value, Some(insertion.span))).unwrap_or_default();
    let is_object = makers.iter().any(|call| call.is(Role::GpuObject));
    let is_tensor = makers.iter().any(|call| mir.makes_device_tensor(call)) && makes_tensor(mir);
    let of_objects =
        typed.is_some_and(|typed| resolver.layers(typed).any(|layer| resolver.type_is(layer, Role::GpuObject)));
    let grows = match insertion.value {
        _ if of_owners => true,
        Some(_) => keeps_key || life.is_some() || is_object || is_tensor || of_objects,
        None => {
            keeps_key && makes_default
                || mir.language == Language::C
                    && life.is_some_and(|it| it.kept_at.is_some_and(|(op, _)| op == it.site.op))
        }
    };
    let root = home.static_variable(&path);
    let lasts = || {
        root.is_some()
            // An object that tells requests or inputs apart serves many.
            || (matches!(key, WORK_ID | SHAPE | LENGTH) || key == DIMENSION && is_object) && path.base == Base::This && mir.function.kind != FunctionKind::Constructor
            || path.base == Base::This && home.record.is_some_and(|it| !layers.statics.instances(it).is_empty())
    };
    // Raw handles that die with each thread have a rule of their own.
    let is_per_thread = life.is_some() && root.is_some_and(|root| root.storage == Storage::ThreadLocal);
    let is_indexed = typed.is_some_and(|it| {
        it.is_indirect()
            || resolver.type_is(it, Role::Container) && matches!(type_name, "vector" | "array" | "list" | "Vec")
    });
    if !grows
        || is_per_thread
        || is_indexed
        || type_name.starts_with("Weak")
        || !lasts()
        || is_evicted(layers, mir, &owner, home)
    {
        return None;
    }
    let source = (home.id != mir.id).then_some(home.function.name_span);
    let fact = Fact::Cache(Cache { key, is_decorator: false, declared: root.map(|root| root.declaration), source });
    let defect =
        life.into_iter().fold(Defect::within(mir, fact, insertion.span, owner.name), |defect, life| defect.about(life));
    let is_small = life.is_some_and(|life| {
        matches!(key, "size" | LENGTH | DIMENSION)
            && life.resource().kind == Kind::Handle
            && life.resource().cost.is_none()
    });
    Some(
        defect
            .waits_if(Wait::Benign, || is_small)
            .waits_if(Wait::Conditional, || key == ADDRESS)
            .waits_if(Wait::Conditional, || {
                matches!(key, "size" | DIMENSION) && is_tensor && !is_object && !makers.iter().any(|it| mir.pins(it))
            })
            // A table of constants or of indices is no larger for a larger key.
            .waits_if(Wait::Conditional, || {
                let is_sized = |call: &&Call<'a>| {
                    mir.pins(call)
                        || call.is(Role::Tensor)
                            && (call.name.ends_with("_like") || call.args.iter().any(|it| is_extent(mir, it)))
                };
                matches!(key, SHAPE | LENGTH) && is_tensor && !is_object && !makers.iter().any(is_sized)
            })
            .waits_if(Wait::InTestOrSample, || harm::is_test_or_sample(layers, mir.id)),
    )
}

/// Whether an argument is itself a shape or a length of the function's input.
fn is_extent(mir: &Mir, value: &Operand) -> bool {
    let is_list = value.path().is_some_and(|it| mir.is_temporary(it) && mir.ops_on(it.base).len() > 2);
    !is_list && unbounded(mir, value, DEPTH).is_some()
}

fn is_evicted<'a>(layers: Layers<'a>, inserter: &Mir, owner: &Owner, home: &'a Mir<'a>) -> bool {
    let mut users = match owner.scope {
        Scope::Function(function, _) => vec![function],
        _ => layers.index.naming(home.language, &[owner.name], &|_| true),
    };
    users.extend(home.record.iter().flat_map(|&record| layers.resolver.members(record)));
    users.into_iter().map(|user| home.of(user)).any(|mir| {
        mir.ops.iter().any(|op| match &op.kind {
            OpKind::Evict { container, all }
                if container_owner(mir, container, DEPTH).is_some_and(|found| found.0.may_be(owner)) =>
            {
                mir.function.kind != FunctionKind::Destructor
                    && (!all || mir.id == inserter.id || is_routine(layers, mir.id))
            }
            // `weakref.finalize(thread, table.pop, key)`
            OpKind::Call(call) => call.args.iter().filter_map(Operand::path).any(|method| {
                method.last_field().is_some_and(|(at, name)| {
                    mir.language == Language::Python
                        && mir.models.name_is(&name, Role::Evicts)
                        && container_owner(mir, &method.prefix(at), DEPTH).is_some_and(|found| found.0.may_be(owner))
                })
            }),
            _ => false,
        })
    })
}

/// Whether a function is called as part of the work, and not only at the end.
fn is_routine(layers: Layers, function: FunctionId) -> bool {
    let works = |caller: &Point| {
        caller.mir.function.kind != FunctionKind::Destructor
            && !caller.mir.is_main()
            && !harm::is_test_or_sample(layers, caller.mir.id)
    };
    layers.index.callers(function).calls.iter().any(works)
}

/// `functools.cache` on a function that takes or makes a GPU object.
fn memoised<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Option<Defect<'a>> {
    let decorator = mir.function.attributes.iter().find(|attribute| {
        let is_unlimited = !attribute.name.ends_with("lru_cache")
            || attribute.arguments.as_ref().is_some_and(|text| text.contains("None"));
        is_unlimited && layers.resolver.model(mir.file(), attribute.name).is_some_and(|api| api.is(Role::Memoises))
    })?;
    let mut tensors = made_into(mir, &Operand::Path(AccessPath::new(Base::Return)), None);
    tensors.retain(|it| mir.makes_device_tensor(it) && makes_tensor(mir));
    let makes = mir.calls().any(|(_, call)| call.is(Role::GpuObject))
        || tensors.iter().any(|it| mir.pins(it))
        || layers.lives.of(mir.id).iter().any(|life| life.is_handed_on());
    let mut keys = mir.body.units[0]
        .params
        .iter()
        .filter_map(|&param| unbounded(mir, &Operand::Path(AccessPath::local(param)), 0));
    let (key, _) = keys.find(|&(key, keeps_key)| keeps_key || makes || key == LENGTH && !tensors.is_empty())?;
    let clears =
        |&user: &FunctionId| layers.program.code(user).contains(&format!("{}.cache_clear()", mir.function.name));
    let fact = Fact::Cache(Cache { key, is_decorator: true, declared: None, source: None });
    let is_cleared = layers.index.naming(mir.language, &["cache_clear".into()], &|_| true).iter().any(clears);
    (!is_cleared).then(|| Defect::within(mir, fact, decorator.span, mir.function.name))
}
