//! `unbounded-cache`: a long-lived container that gains a GPU resource for every new key and never loses one.

use gpulint_ir::{FunctionId, FunctionKind, InstrKind, Language, Operand, Place, Projection, Span, Storage, Value};
use rustc_hash::FxHashSet;

use super::{Found, UNBOUNDED_CACHE};
use crate::engine::{Engine, LANGUAGES};
use crate::finding::Finding;
use crate::holders::{Owner, Scope};
use crate::models::{Kind, Role};
use crate::naming;
use crate::path::{Base, Path, Val};
use crate::view::{OpKind, View};

const HELP: &str = "remove an entry when its key is done with, bound the size, or key by device";

struct Insertion {
    container: Path,
    key: Val,
    /// `None` where reading a missing key inserts.
    value: Option<Val>,
    span: Span,
}

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    let mut functions: Vec<_> = LANGUAGES
        .into_iter()
        .filter(|&language| language != Language::C)
        .flat_map(|language| found.using(language, |api| api.is(Role::GpuObject)))
        .collect();
    functions.extend(found.acquiring(|life| !life.stores.is_empty() || life.handed_on));
    functions.retain(|&id| may_insert(engine, id));
    let mut findings = found.each_function(functions, |view| {
        let mut findings: Vec<_> =
            insertions(engine, view).iter().filter_map(|insertion| judge(found, view, insertion)).collect();
        findings.extend(memoised(found, view));
        findings
    });
    let mut told = FxHashSet::default();
    findings.retain(|finding| told.insert((finding.span.file, finding.symbol.clone())));
    findings
}

/// Whether the function's text has a keyed insertion, a caching decorator, or an index that may insert.
fn may_insert(engine: &Engine, id: FunctionId) -> bool {
    let text = engine.code_of(id);
    let assigns = |after: &str| after.trim_start().strip_prefix('=').is_some_and(|rest| !rest.starts_with('='));
    match engine.program.language(id.file) {
        Language::C => true,
        Language::Rust => {
            ["insert", "set("].iter().any(|sign| text.contains(sign)) || text.split(']').skip(1).any(assigns)
        }
        Language::Python => {
            let has_default = engine.program.file_names(id.file, "defaultdict");
            let inserts = |(at, _): (usize, &str)| {
                let Some((key, after)) = text[at + 1..].split_once(']') else { return false };
                let is_read = has_default || naming::has_word(key, &["q", "queue", "stream"]);
                !key.contains([':', ','])
                    && key.starts_with(char::is_alphabetic)
                    && (is_read || assigns(after))
                    && may_last(text, at)
            };
            text.match_indices('[').any(inserts)
                || [".setdefault(", ".insert(", ".put("].iter().any(|sign| text.contains(sign))
                || engine.program.function(id).attributes.iter().any(|attribute| attribute.name.contains("cache"))
        }
    }
}

/// False if what ends at this offset of a Python function is a local that starts as a literal, a tensor or an array.
fn may_last(text: &str, end: usize) -> bool {
    let name = text[..end].rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default();
    let is_fresh = |at: usize| {
        let value = text[at + name.len()..]
            .trim_start()
            .strip_prefix('=')
            .filter(|_| text[..at].ends_with('\n'))
            .map(str::trim_start);
        let callee = value.and_then(|value| value.split(['(', '\n']).next());
        callee.is_some_and(|it| {
            it.starts_with(['{', '[']) || naming::has_word(it, &["torch", "np", "numpy", "empty", "zeros", "clone"])
        })
    };
    name.is_empty() || text[..end - name.len()].ends_with('.') || !naming::identifiers(text, name).any(is_fresh)
}

fn insertions<'a>(engine: &Engine<'a>, view: &View<'a>) -> Vec<Insertion> {
    let mut all: Vec<Insertion> = Vec::new();
    for op in &view.ops {
        if let OpKind::Insert { container, key: Some(ref key), value } = op.kind {
            all.push(Insertion { container, key: **key, value: Some(value), span: op.span });
        }
    }
    let mut read = |place: &Place, span: Span, value| {
        if let Some((at, Projection::Index(key))) =
            place.projections.iter().enumerate().find(|(_, step)| matches!(step, Projection::Index(Operand::Place(_))))
        {
            let container = engine.path(view, &Place { root: place.root, projections: place.projections[..at].into() });
            all.push(Insertion { container, key: engine.value(view, key), value, span });
        }
    };
    for block in view.graph.order.iter().map(|&block| &view.body.blocks[block]) {
        for instr in &block.instrs {
            match &instr.kind {
                InstrKind::Assign(_, Value::Use(Operand::Place(place))) => read(place, instr.span, None),
                InstrKind::Call(call) => {
                    if let gpulint_ir::Callee::Method(place, _) = &call.callee {
                        read(place, instr.span, None);
                    }
                    // `cache[key] = make()` and `make(&cache[key])`.
                    let outs = call.args.iter().filter_map(|argument| {
                        if let Operand::Address(place) = &argument.value { Some(place) } else { None }
                    });
                    outs.chain(&call.dest)
                        .for_each(|place| read(place, instr.span, Some(Val::Path(engine.path(view, place)))));
                }
                _ => {}
            }
        }
        if let gpulint_ir::End::Return { value: Some(Operand::Place(place)), span, .. } = &block.end {
            read(place, *span, None);
        }
    }
    all
}

/// What makes a key unbounded, and whether the key is itself a GPU object that the entry keeps alive.
fn unbounded<'a>(engine: &Engine<'a>, view: &View<'a>, key: &Val, depth: u8) -> Option<(&'static str, bool)> {
    let path = key.path()?;
    if let Some(typed) = engine.type_of(view, path) {
        let name = typed.ty.base_name();
        if name == "ThreadId" || typed.ty.name.ends_with("thread::id") {
            return Some(("thread", false));
        }
        if engine.type_is(typed, Role::GpuObject) && !name.contains("Context") {
            return Some((if name.contains("Queue") { "queue" } else { "GPU object" }, true));
        }
        if engine.models.handle_type(name).is_some_and(|id| {
            ["stream", "command queue"].iter().any(|noun| engine.models.resource(id).name.ends_with(noun))
        }) {
            return Some(("stream", false));
        }
    }
    let symbol = engine.symbol(view, path);
    if naming::has_word(&symbol, &["size", "bytes", "nbytes", "shape", "length"]) {
        return Some(("size", false));
    }
    let mut makers = view
        .ops
        .iter()
        .filter(|op| depth > 0 && path.base_local().is_some() && op.dest().is_some_and(|dest| dest.base == path.base));
    makers.find_map(|op| match &op.kind {
        OpKind::Call(call) if call.is(Role::ThreadId) => Some(("thread", false)),
        OpKind::Call(call) if call.name == "id" => unbounded(engine, view, &Val::Path(call.receiver?), depth - 1),
        OpKind::Copy { from, .. } => unbounded(engine, view, from, depth - 1),
        _ => None,
    })
}

/// The owner that a container is, looking through a helper that returns it.
fn container_owner<'a>(
    engine: &Engine<'a>,
    view: &View<'a>,
    container: &Path,
    depth: u8,
) -> Option<(Owner, Path, FunctionId)> {
    if let Some((owner, _)) = engine.owners(view, container).pop().filter(|_| container.base_local().is_none()) {
        return Some((owner, *container, view.id));
    }
    let made = view.ops.iter().filter(|op| depth > 0 && op.dest() == Some(*container));
    made.into_iter().find_map(|op| match &op.kind {
        OpKind::Copy { from, .. } => container_owner(engine, view, from.path()?, depth - 1),
        OpKind::Call(call) => {
            let helper = engine.view(*engine.target(view, call).certain_functions().first()?);
            let returned = helper.ops.iter().filter_map(|op| match &op.kind {
                OpKind::Copy { to, from } if to.base == Base::Return => from.path(),
                _ => None,
            });
            returned.into_iter().find_map(|path| container_owner(engine, &helper, path, depth - 1))
        }
        _ => None,
    })
}

fn judge<'a>(found: &Found<'_, 'a>, view: &View<'a>, insertion: &Insertion) -> Option<Finding> {
    let engine = found.engine;
    let (key, keeps_key) = unbounded(engine, view, &insertion.key, 3)?;
    let (owner, path, home) = container_owner(engine, view, &insertion.container, 3)?;
    let home = engine.view(home);
    let typed = engine.type_of(&home, &path);
    let type_name = typed.map_or("", |typed| typed.ty.base_name());
    let makes_default =
        type_name == "defaultdict" || typed.is_none() && home.calls().any(|(_, call)| call.name == "defaultdict");
    let life = found.survey.lives(view.id).iter().find(|life| life.stores.iter().any(|store| store.owner == owner));
    let holds_object =
        |value: Val| view.calls().any(|(_, call)| call.is(Role::GpuObject) && call.dest.as_ref() == value.path());
    let of_objects =
        typed.is_some_and(|typed| engine.layers(typed).any(|layer| engine.type_is(layer, Role::GpuObject)));
    let grows = match insertion.value {
        Some(value) => keeps_key || life.is_some() || holds_object(value) || of_objects,
        None => {
            keeps_key && makes_default
                || view.language == Language::C
                    && life.is_some_and(|life| life.kept_at.is_some_and(|(op, _)| op == life.site.op))
        }
    };
    let root = engine.lasting_variable(&home, &path);
    let lasts = root.is_some()
        || path.base == Base::This && home.record.is_some_and(|record| !engine.instances(record).is_empty());
    // Raw handles that die with each thread have a rule of their own.
    let per_thread = life.is_some() && root.is_some_and(|root| root.storage == Storage::ThreadLocal);
    let indexed = typed.is_some_and(|typed| typed.indirect || matches!(type_name, "vector" | "array" | "list" | "Vec"));
    if !grows
        || !lasts
        || per_thread
        || indexed
        || type_name.starts_with("Weak")
        || is_evicted(found, view, &owner, &home)
    {
        return None;
    }
    let finding = Finding::new(
        &UNBOUNDED_CACHE,
        insertion.span,
        &owner.name,
        format!("`{}` keeps GPU resources for every {key} that it sees, and never evicts", owner.name),
    )
    .label(format!("each new {key} adds an entry"))
    .with(life.map(|life| view.ops[life.site.op].span), "made here")
    .with(root.map(|root| root.declaration), "this lasts")
    .with((home.id != view.id).then(|| found.name_span(home.id)), "the container comes from here")
    .help(HELP);
    let finding = life.into_iter().fold(finding, |finding, life| finding.costing(found.resource(life)));
    let small = life.is_some_and(|life| {
        key == "size" && found.resource(life).kind == Kind::Handle && found.resource(life).cost.is_none()
    });
    Some(finding.within(engine, view.id).pedantic_if(small || found.is_short_lived(view.id)))
}

fn is_evicted<'a>(found: &Found<'_, 'a>, inserter: &View<'a>, owner: &Owner, home: &View<'a>) -> bool {
    let engine = found.engine;
    let mut users = match owner.scope {
        Scope::Function(function, _) => vec![function],
        _ => engine.naming(home.language, &[owner.name]),
    };
    users.extend(home.record.iter().flat_map(|&record| engine.members(record).to_vec()));
    users.iter().map(|&user| engine.view(user)).any(|view| {
        let is_container =
            |path: &Path| container_owner(engine, &view, path, 3).is_some_and(|(found, ..)| found.may_be(owner));
        view.ops.iter().any(|op| match &op.kind {
            OpKind::Evict(container) if is_container(container) => {
                let whole = engine.code(op.span).contains("clear");
                !whole && view.function.kind != FunctionKind::Destructor
                    || view.id == inserter.id
                    || is_routine(found, view.id)
            }
            _ => false,
        })
    })
}

/// Whether a function runs as part of the work, and not only at the end.
fn is_routine(found: &Found, function: FunctionId) -> bool {
    let engine = found.engine;
    let works = |caller: &crate::guards::Point| {
        let at_exit =
            caller.view.ops[caller.op].call().is_some_and(|call| call.is(Role::AtExit) || call.name == "atexit");
        !at_exit
            && !engine.is_clean_up(caller.view.id)
            && !found.is_short_lived(caller.view.id)
            && !caller.view.is_main()
    };
    !engine.is_clean_up(function) || engine.callers(function).unwrap_or_default().iter().any(works)
}

/// `functools.cache` on a function that takes or makes a GPU object.
fn memoised<'a>(found: &Found<'_, 'a>, view: &View<'a>) -> Option<Finding> {
    let engine = found.engine;
    let decorator = view.function.attributes.iter().find(|attribute| {
        let unlimited = !attribute.name.ends_with("lru_cache")
            || attribute.arguments.as_ref().is_some_and(|text| text.contains("None"));
        unlimited && engine.model(view.file(), attribute.name).is_some_and(|api| api.is(Role::Memoises))
    })?;
    let makes = view.calls().any(|(_, call)| call.is(Role::GpuObject))
        || found.survey.lives(view.id).iter().any(|life| life.handed_on);
    let keys = view.body.units[0]
        .params
        .iter()
        .filter_map(|&param| unbounded(engine, view, &Val::Path(Path::local(param)), 0));
    let (key, _) = keys.into_iter().find(|&(_, keeps_key)| keeps_key || makes)?;
    let name = view.function.name;
    let clears = |&user: &FunctionId| engine.code_of(user).contains(&format!("{name}.cache_clear()"));
    if engine.naming(view.language, &["cache_clear".into()]).iter().any(clears) {
        return None;
    }
    let finding = Finding::new(
        &UNBOUNDED_CACHE,
        decorator.span,
        &name,
        format!("`{name}` keeps GPU resources for every {key} that it is called with"),
    );
    Some(
        finding
            .label("this cache has no limit")
            .help("give `lru_cache` a `maxsize`, or key by device")
            .within(engine, view.id),
    )
}
