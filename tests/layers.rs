//! Each top-level module of a crate imports only those listed before it, so that none can form a cycle.

// Everything here is test code, helpers included.
#![cfg(test)]

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use walkdir::WalkDir;

#[test]
fn cli() {
    let layers = "
        status threads paths git atomic terminal decode notebook parsed
        rules selection config workspace files parts
        diagnostic fingerprint suppress run baseline since fix story coverage
        destination report
        trace verify lsp args commands";
    assert_eq!(faults("crates/cli/src", layers), [""; 0]);
}

#[test]
fn analysis() {
    let layers = "
        bounds db parallel cutoff recorder finding heuristics models
        resolve mir calls index exec summary ownership queued checkers fixes rules driver tests";
    assert_eq!(faults("crates/analysis/src", layers), [""; 0]);
}

#[test]
fn an_import_is_seen_however_it_is_written() {
    let source = "use crate::{a::{self, B}, c}; use super::super::d; // crate::no
        fn f() { crate::e::g(\"crate::no\"); m!(crate::h); super::sibling(); }
        mod tests { use super::*; use super::super::super::i; }";
    let mut found = BTreeSet::new();
    imports(source.parse().unwrap(), 2, &mut found);
    assert_eq!(Vec::from_iter(found), ["a", "c", "d", "e", "h", "i"]);
}

#[test]
fn a_cycle_has_a_fault_in_any_order() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    fs::write(folder.path().join("a.rs"), "use crate::b::B;").unwrap();
    fs::write(folder.path().join("b/c.rs"), "use crate::a::A;").unwrap();
    assert_eq!(faults(folder.path(), "a b"), ["a.rs imports `b`, which is not a layer below `a`"]);
    assert_eq!(faults(folder.path(), "b a").len(), 1);
    assert_eq!(faults(folder.path(), "b").len(), 2);
}

/// `layers` names every top-level module, lowest first. The crate's root is above them all.
fn faults(folder: impl AsRef<Path>, layers: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let layers: Vec<&str> = layers.split_whitespace().collect();
    let mut faults = Vec::new();
    for entry in WalkDir::new(&folder).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&folder).unwrap().to_str().unwrap().replace('\\', "/");
        let Some(module) = name.strip_suffix(".rs").filter(|stem| !["main", "lib"].contains(stem)) else { continue };
        let steps: Vec<&str> = module.trim_end_matches("/mod").split('/').collect();
        let top = steps[0];
        let Some(level) = layers.iter().position(|&layer| layer == top) else {
            faults.push(format!("{name} is in no layer; add `{top}` to the list"));
            continue;
        };
        let mut used = BTreeSet::new();
        imports(fs::read_to_string(&path).unwrap().parse().unwrap(), steps.len(), &mut used);
        used.retain(|other| !layers[..=level].contains(&other.as_str()));
        faults.extend(used.iter().map(|other| format!("{name} imports `{other}`, which is not a layer below `{top}`")));
    }
    faults
}

/// Collects the first segment of each path from the crate's root, in code that lies `depth` modules below it.
fn imports(code: TokenStream, depth: usize, found: &mut BTreeSet<String>) {
    let tokens: Vec<TokenTree> = code.into_iter().collect();
    let is = |at: usize, word: &str| matches!(tokens.get(at), Some(TokenTree::Ident(name)) if name == word);
    let is_colon = |at: usize| matches!(tokens.get(at), Some(TokenTree::Punct(sign)) if sign.as_char() == ':');
    for (at, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let is_module = group.delimiter() == Delimiter::Brace && is(at.wrapping_sub(2), "mod");
            imports(group.stream(), depth + usize::from(is_module), found);
        }
        // Each segment is followed by two colons.
        let climbed = (0..).take_while(|step| is(at.wrapping_sub(3 * step), "super")).count();
        if (is(at, "crate") || climbed == depth) && is_colon(at + 1) {
            match &tokens[at + 3] {
                TokenTree::Group(list) => {
                    let items: Vec<String> = list.stream().into_iter().map(|token| token.to_string()).collect();
                    found.extend(items.split(|token| token == ",").filter_map(|item| item.first().cloned()));
                }
                first => drop(found.insert(first.to_string())),
            }
        }
    }
}
