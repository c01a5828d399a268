//! The constants that the project's own calls give a function: a kernel's source, a mode, a table or a callback.

use std::cmp::Reverse;

use gpulint_ir::{FunctionId, FunctionKind, Operand, Param, Place, Root};

use crate::code::Project;
use crate::slice::literal;

/// Each costs a trial.
const ENOUGH: usize = 2;

pub(super) struct Site {
    /// `file.c:12`
    pub(super) place: String,
    /// Those that mean the same in a driver.
    pub(super) arguments: Vec<Option<String>>,
}

/// Those with most constants first.
pub(super) fn of(project: &Project, entry: FunctionId) -> Vec<Site> {
    let (program, function) = (project.program, project.function(entry));
    let mut sites = Vec::new();
    if !matches!(function.kind, FunctionKind::Free | FunctionKind::Method) || function.is_test {
        return sites;
    }
    for caller in project.callers(entry).into_iter().take(20) {
        // In a method, a bare name may be a field.
        let shares_names = program.includes(entry.file, caller.file) && project.function(caller).record.is_none();
        let named = |place: &Place| match place.root {
            Root::Named(name) if shares_names && place.projections.is_empty() => Some(name.to_string()),
            _ => None,
        };
        let constant = |(operand, param): (&Operand, &Param)| match operand {
            Operand::Int(number) if param.ty.pointers == 0 || *number == 0 => Some(number.to_string()),
            Operand::Text(text) if text.is_ascii() && !text.contains('\\') && param.ty.constant => Some(literal(text)),
            // The program's start-up would have set such a handle or buffer.
            Operand::Place(_)
                if param.ty.name.starts_with("cl_") || param.ty.pointers > 0 && !param.ty.name.contains("char") =>
            {
                None
            }
            Operand::Place(place) => named(place),
            Operand::Address(place) => named(place).map(|name| format!("&{name}")),
            _ => None,
        };
        for call in project.calls(caller).iter().filter(|call| call.callees.contains(&entry)) {
            let operands = call.written.args.iter().map(|it| &it.value);
            let arguments: Vec<_> = operands.zip(&function.params).map(constant).collect();
            if arguments.iter().any(Option::is_some) && sites.iter().all(|it: &Site| it.arguments != arguments) {
                let place = format!("{}:{}", program.path(caller.file), project.line(caller.file, call.span.start));
                sites.push(Site { place, arguments });
            }
        }
    }
    sites.sort_by_key(|site| Reverse(site.arguments.iter().flatten().count()));
    sites.truncate(ENOUGH);
    sites
}
