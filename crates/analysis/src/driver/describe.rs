//! What the layers know of one function, as text for those who work on the analysis.

use gpulint_ir::{End, FunctionId};

use crate::checkers::Layers;
use crate::mir::{AccessPath, Mir};
use crate::models::Family;
use crate::ownership::Life;
use crate::summary::Effect;

pub(super) fn function(layers: Layers, id: FunctionId) -> String {
    let (mir, query) = (layers.index.mirs.of(id), layers.summaries.query());
    let mut lines = vec![format!("function {}", mir.qualified_name())];
    for &block in &mir.cfg.order {
        lines.push(format!("  block {block}"));
        lines.extend(mir.ranges[block].clone().map(|op| format!("    {op}: {}", mir.show_op(op))));
        lines.push(match mir.body.blocks[block].end {
            End::Goto(to) | End::Jump(to, _) => format!("    goto {to}"),
            End::Branch { then, otherwise, .. } => {
                format!("    if {} goto {then} else {otherwise}", mir.show_test(mir.test(block)))
            }
            End::Return { .. } => "    return".into(),
            End::Throw(_) => "    throw".into(),
            End::Halt => "    halt".into(),
        });
    }
    for parameter in mir.body.units[0].params.iter().map(|&param| AccessPath::local(param)) {
        for case in &query.summary(mir, 0, parameter, Family::Memory).cases {
            let effects = Vec::from_iter(case.effects.iter().map(|it| effect(mir, it)));
            let effects = if effects.is_empty() { "refused".into() } else { effects.join(", ") };
            lines.push(format!("  given `{}`: {effects}", mir.show_path(&parameter)));
        }
    }
    lines.extend(layers.lives.of(id).iter().map(|it| life(it)));
    lines.join("\n") + "\n"
}

fn effect(mir: &Mir, effect: &Effect) -> String {
    match effect {
        Effect::Copy { to, .. } => format!("copied to `{}`", mir.show_path(to)),
        Effect::Store(store) => format!("stored in `{}`", store.owner.name),
        Effect::Release(release) => {
            let by = release.api.map_or("a callee out of sight", |api| &api.name);
            format!("{} by {by}", if release.certain { "released" } else { "maybe released" })
        }
        other => format!("{other:?}"),
    }
}

fn life(life: &Life) -> String {
    let mut fates = Vec::from_iter(life.releases.iter().map(|release| format!("released at {}", release.op)));
    fates.extend(life.stores.iter().map(|store| format!("stored in `{}`", store.owner.name)));
    fates.extend(life.is_returned.then(|| "returned".into()));
    fates.extend(life.escape.map(|why| format!("escapes ({why:?})")));
    fates.extend(life.loss.map(|loss| format!("lost ({:?})", loss.cause)));
    format!("  {} `{}` from {}: {}", life.resource().name, life.symbol, life.site.op, fates.join(", "))
}
