//! Keeps apart the items of one name that different functions declare, such as two `static INIT`.

use gpulint_ir::{FunctionKind, Name, Span};
use rustc_hash::FxHashMap;

use crate::module::{Import, Module, Start};

/// Moves each such item into a module named after its function, and notes that the function means that one.
pub(super) fn separate(module: &mut Module) {
    let items = &mut module.items;
    let hosts = items.functions.iter().filter(|function| function.kind != FunctionKind::Initializer);
    let mut outermost: Vec<(Span, Name)> = Vec::new();
    for host in hosts {
        if outermost.last().is_none_or(|(span, _)| !span.contains(host.span)) {
            outermost.push((host.span, host.name));
        }
    }
    let host_of = |item: Span| {
        let host = outermost[..outermost.partition_point(|(span, _)| span.start < item.start)].last()?;
        host.0.contains(item).then_some(*host)
    };
    // A method or an initialiser goes wherever its record or its global does, but is not counted.
    let records = items.records.iter_mut().map(|record| (record.name, &mut record.scope, record.span, 0, true));
    let globals = items.globals.iter_mut().map(|global| (global.name, &mut global.scope, global.span, 0, true));
    let functions = items.functions.iter_mut().map(|function| {
        let counts = function.record.is_none() && function.kind != FunctionKind::Initializer;
        let (name, tail) = function.record.map_or((function.name, 0), |record| (record, 1));
        (name, &mut function.scope, function.span, tail, counts)
    });
    let all: Vec<_> = records.chain(globals).chain(functions).collect();
    let mut counts: FxHashMap<Name, usize> = FxHashMap::default();
    all.iter().filter(|item| item.4).for_each(|item| *counts.entry(item.0).or_default() += 1);
    let mut labels: FxHashMap<Span, Name> = FxHashMap::default();
    let mut uses: FxHashMap<Name, usize> = FxHashMap::default();
    for (name, scope, span, tail, counted) in all {
        let Some((host, host_name)) = host_of(span).filter(|_| counts.get(&name).is_some_and(|&count| count > 1))
        else {
            continue;
        };
        if !counted && !module.private.get(&host).is_some_and(|names| names.iter().any(|known| known.0 == name)) {
            continue;
        }
        let outer = scope.len() - tail;
        let label = *labels.entry(host).or_insert_with(|| {
            let earlier = uses.entry(host_name).or_default();
            *earlier += 1;
            let label = if *earlier == 1 { host_name } else { format!("{host_name}#{earlier}").into() };
            let (scope, start) = (scope[..outer].to_vec(), Start::InlineModule);
            module.imports.push(Import { scope, name: Some(label), start, path: Vec::new() });
            label
        });
        scope.insert(outer, label);
        if counted {
            module.private.entry(host).or_default().push((name, label));
        }
    }
}
