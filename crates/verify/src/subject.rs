//! The code to put to the test.

use gpulint_analysis::Purpose;
use gpulint_ir::{End, FileId, FunctionId, Projection, Root, Span, Storage};

use crate::code::{Project, acquires, destinations, releases, symbol_of};

/// A finding, or a line that the user asks about.
#[derive(Clone, Debug)]
pub struct Subject {
    pub rule: String,
    pub span: Span,
    pub symbol: String,
    pub related: Vec<Span>,
    pub flagged: bool,
}

impl Subject {
    /// The call or declaration on a line, under `rule` or else the rule that fits it.
    pub fn at(project: &Project, file: FileId, line: u32, rule: Option<&str>) -> Result<Subject, String> {
        let mut lines = project.program.text(file).split_inclusive('\n');
        let start = lines.by_ref().take(line.saturating_sub(1) as usize).map(str::len).sum::<usize>() as u32;
        let text = lines.next().filter(|_| line > 0).ok_or("the file has no such line")?;
        let indent = (text.len() - text.trim_start().len()) as u32;
        let whole =
            Span { file, start: start + indent, end: (start + text.trim_end().len() as u32).max(start + indent) };
        let (span, symbol, fitting) = match declaration_in(project, whole, rule) {
            Some(found) => found,
            None => call_on(project, whole, rule).ok_or("there is no GPU call, owner or storage on that line")?,
        };
        Ok(Subject { rule: rule.unwrap_or(fitting).into(), span, symbol, related: Vec::new(), flagged: false })
    }

    /// The functions that reach it: its own, or those that use the global that it declares.
    pub(crate) fn functions(&self, project: &Project) -> Vec<FunctionId> {
        match project.function_at(self.span) {
            Some(function) => vec![function],
            None if self.symbol.is_empty() => Vec::new(),
            None => project.naming(self.span.file, &self.symbol),
        }
    }

    pub(crate) fn function(&self, project: &Project) -> Result<FunctionId, String> {
        let first = self.functions(project).first().copied();
        first.ok_or_else(|| "it is in no function that a harness could call; try `gpulint verify -- COMMAND`".into())
    }
}

fn declaration_in(project: &Project, line: Span, rule: Option<&str>) -> Option<(Span, String, &'static str)> {
    if let Some(record) = project.record_at(line).filter(|_| rule.is_none_or(|rule| rule == "copyable-owner")) {
        let record = project.program.record(record);
        return Some((record.name_span, record.name.to_string(), "copyable-owner"));
    }
    let about_storage = |rule| matches!(rule, "thread-local-handle" | "handle-outlives-thread" | "release-at-exit");
    if !rule.map_or_else(|| project.call_in(line).is_none_or(|call| !call.vendor), about_storage) {
        return None;
    }
    let globals = project.program.items(line.file).globals.iter().map(|it| (it.span, it.name, it.storage));
    let function = project.function_at(line).or_else(|| project.function_at(line.last_byte()));
    let locals = function.iter().flat_map(|&id| &project.program.body(id).locals);
    let locals = locals.filter(|it| it.storage != Storage::Automatic).map(|it| (it.span, it.name, it.storage));
    let (span, name, storage) = globals.chain(locals).find(|(span, ..)| line.contains(*span))?;
    let fitting = if storage == Storage::ThreadLocal { "thread-local-handle" } else { "release-at-exit" };
    Some((span, name.to_string(), fitting))
}

fn call_on(project: &Project, line: Span, rule: Option<&str>) -> Option<(Span, String, &'static str)> {
    let function = project.function_at(line).or_else(|| project.function_at(line.last_byte()));
    let Some((function, call)) = function.zip(project.call_in(line)) else {
        // An insertion, an assignment or a global's initialiser.
        return rule.map(|_| (line, String::new(), "unbounded-cache"));
    };
    let place = destinations(&call).into_iter().next();
    let lasting = place.is_some_and(|place| {
        !matches!(place.root, Root::Local(_)) || place.projections.iter().any(|it| matches!(it, Projection::Field(_)))
    });
    let fitting = if call.purpose == Purpose::ListsDevices {
        "unguarded-enumeration"
    } else if call.name.starts_with("ucp_tag_probe") {
        "unreceived-message"
    } else if project.find_through(&call, &acquires).is_some() || !call.acquires.is_empty() {
        let exits = project.program.body(function).blocks.iter().filter(|block| match block.end {
            End::Return { span, .. } | End::Throw(span) => span.start > call.span.start,
            _ => false,
        });
        match exits.count() {
            _ if lasting => "unreleased-field",
            2.. => "leak-on-early-exit",
            _ => "unreleased-handle",
        }
    } else if project.find_through(&call, &releases).is_some() {
        "double-release"
    } else if call.vendor || rule.is_some() {
        "use-after-release"
    } else {
        return None;
    };
    let symbol = place.map(|place| symbol_of(project.program, function, place).to_string());
    Some((call.span, symbol.unwrap_or_else(|| call.name.into()), fitting))
}
