//! Our parser against tree-sitter's C++ grammar, on the fixtures: both must see the same functions, calls and returns.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gpulint_ir::{Body, Callee, End, InstrKind, Language, Program};
use tree_sitter::{Node, Parser};
use walkdir::WalkDir;

use crate::{functions, project};

/// Like `float(x)`, these are calls to tree-sitter, and leave no trace in the IR.
const TRANSPARENT: [&str; 6] =
    ["static_cast", "reinterpret_cast", "const_cast", "dynamic_cast", "unlikely", "C10_UNLIKELY"];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Call { start: usize, end: usize, arguments: usize },
    Return { start: usize },
}

#[test]
fn the_fixtures_parse_as_tree_sitter_parses_them() {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_cpp::LANGUAGE.into()).expect("the grammar fits the library");
    let (mut compared, mut differences) = (0, Vec::new());
    for entry in WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")).sort_by_file_name() {
        let path = entry.expect("the fixtures can be listed").into_path();
        if path.extension().and_then(|extension| Language::of_extension(extension.to_str()?)) != Some(Language::C) {
            continue;
        }
        let text = without_macros(&String::from_utf8_lossy(&fs::read(&path).expect("a fixture can be read")));
        let (project, tree) = (project(&[("a.cpp", &text)]), parser.parse(&text, None).expect("nothing cancels it"));
        for definition in descendants(tree.root_node()).into_iter().filter(|&node| is_comparable(node)) {
            let place = format!("{}:{}", path.display(), definition.start_position().row + 1);
            let Some(id) =
                functions(&project).find(|&id| project.function(id).span.end as usize == definition.end_byte())
            else {
                differences.push(format!("{place}: only tree-sitter has this function"));
                continue;
            };
            let (ours, theirs) = (lowered(project.body(id)), parsed(definition, &text));
            for event in ours.symmetric_difference(&theirs) {
                let (Event::Call { start, .. } | Event::Return { start }) = *event;
                let (side, code) =
                    (if ours.contains(event) { "we have" } else { "tree-sitter has" }, text[start..].lines().next());
                differences.push(format!("{place}: only {side} {event:?} at {code:?}"));
            }
            compared += theirs.len();
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(compared > 400, "only {compared} calls and returns were compared");
}

/// Tree-sitter expands no macro, so we are given none. Each line keeps its number.
fn without_macros(text: &str) -> String {
    let mut goes_on = false;
    let kept = |line| {
        let line: &str = line;
        let is_macro = goes_on || line.trim_start_matches(['#', ' ']).starts_with("define ");
        goes_on = is_macro && line.ends_with('\\');
        if is_macro { "" } else { line }
    };
    text.lines().map(kept).collect::<Vec<_>>().join("\n")
}

fn descendants(root: Node<'_>) -> Vec<Node<'_>> {
    let mut nodes = vec![root];
    let mut next = 0;
    while let Some(&node) = nodes.get(next) {
        nodes.extend(node.named_children(&mut node.walk()));
        next += 1;
    }
    nodes
}

/// Tree-sitter knows no kernel launch, reads arms of `#if` that no build takes, and takes `T x(f(y));` for a prototype.
/// It takes a macro before a block for a function. We lower a local class's methods apart, a closure that is called in
/// place as a block, and a `cleanup` attribute as a call at the scope's end.
fn is_comparable(node: Node) -> bool {
    let around = std::iter::successors(node.parent(), Node::parent);
    let has_prototype = |body| {
        descendants(body).iter().any(|inner| {
            inner.kind() == "function_declarator" && inner.parent().is_some_and(|it| it.kind() == "declaration")
        })
    };
    let is_lowered_otherwise = |inner: &Node| {
        matches!(inner.kind(), "function_definition" | "attribute_specifier")
            || inner.child_by_field_name("function").is_some_and(|callee| callee.kind() == "lambda_expression")
    };
    node.kind() == "function_definition"
        && node.parent().is_some_and(|parent| parent.kind() != "compound_statement")
        && node
            .child_by_field_name("body")
            .is_some_and(|body| !has_prototype(body) && !descendants(body).iter().any(is_lowered_otherwise))
        && !node.has_error()
        && !around.chain(descendants(node)).any(|other| other.is_error() || other.kind().starts_with("preproc_if"))
}

fn parsed(definition: Node, text: &str) -> BTreeSet<Event> {
    let event = |node: Node| match node.kind() {
        "return_statement" | "co_return_statement" => Some(Event::Return { start: node.start_byte() }),
        "co_await_expression" => Some(Event::Call { start: node.start_byte(), end: node.end_byte(), arguments: 1 }),
        "call_expression" => {
            let callee = node.child_by_field_name("function").filter(|callee| callee.kind() != "primitive_type")?;
            let list = node.child_by_field_name("arguments")?;
            let arguments = list.named_children(&mut list.walk()).filter(|child| !child.is_extra()).count();
            let call = Event::Call { start: node.start_byte(), end: node.end_byte(), arguments };
            (!TRANSPARENT.contains(&text[callee.byte_range()].split('<').next()?)).then_some(call)
        }
        _ => None,
    };
    descendants(definition).into_iter().filter_map(event).collect()
}

fn lowered(body: &Body) -> BTreeSet<Event> {
    let mut events = BTreeSet::new();
    for block in &body.blocks {
        for instr in &block.instrs {
            if let InstrKind::Call(call) = &instr.kind
                && matches!(call.callee, Callee::Named(_) | Callee::Method(..) | Callee::Value(_))
            {
                let (start, end) = (instr.span.start as usize, instr.span.end as usize);
                events.insert(Event::Call { start, end, arguments: call.args.len() });
            }
        }
        if let End::Return { span, written: true, .. } = block.end {
            events.insert(Event::Return { start: span.start as usize });
        }
    }
    events
}
