use super::{parameter, with_f};
use crate::models::Family;
use crate::summary::{Bound, Effect, Escape};

/// What `f` does with the memory in its first parameter, case by case.
fn summary(source: &str) -> Vec<String> {
    with_f(source, |layers, mir| {
        let word = |effect: &Effect| match effect {
            Effect::Release(release) => Some(if release.certain { "releases" } else { "may release" }.to_owned()),
            Effect::Copy { to, .. } => Some(format!("copies to {}", mir.show_path(to))),
            Effect::Store(store) => Some(format!("stores in {}", store.owner.name)),
            Effect::Escape(Escape::Bound(Bound::Recursion)) => Some("recurses".into()),
            Effect::Escape(_) => Some("escapes".into()),
            _ => None,
        };
        let cases = &layers.summaries.query().summary(mir, 0, parameter(mir, 0), Family::Memory).cases;
        let cases = cases.iter().map(|case| Vec::from_iter(case.effects.iter().filter_map(word)).join(", "));
        cases.collect()
    })
}

#[test]
fn a_release_is_seen_through_any_number_of_wrappers() {
    let wrappers: String = (1..=40).map(|n| format!("void w{n}(void* p) {{ w{}(p); }}\n", n - 1)).collect();
    let source = format!("void w0(void* p) {{ cudaFree(p); }}\n{wrappers}void f(void* p) {{ w40(p); }}");
    assert_eq!(summary(&source), ["releases"]);
}

#[test]
fn a_body_overrules_a_name() {
    assert_eq!(summary("void free_block(void* p) { cudaMemset(p, 0, 4); } void f(void* p) { free_block(p); }"), [""]);
    assert_eq!(summary("void f(void* p) { free_block(p); }"), ["may release"]);
}

#[test]
fn a_null_test_leaves_a_release_certain_and_a_flag_does_not() {
    assert_eq!(summary("void f(void* p) { if (p) cudaFree(p); }"), ["releases"]);
    assert_eq!(summary("void f(void* p, bool own) { if (own) cudaFree(p); }"), ["may release"]);
}

#[test]
fn a_constant_argument_picks_the_path() {
    let with =
        |flag| format!("void g(void* p, bool own) {{ if (own) cudaFree(p); }} void f(void* p) {{ g(p, {flag}); }}");
    assert_eq!(summary(&with("true")), ["releases"]);
    assert_eq!(summary(&with("false")), [""; 0]);
}

#[test]
fn a_refusal_is_a_case_of_its_own() {
    assert_eq!(summary("int f(void* p, int n) { if (n < 0) return -1; cudaFree(p); return 0; }"), ["releases", ""]);
}

#[test]
fn copies_that_outlast_the_call_are_told() {
    assert_eq!(summary("void* f(void* p) { void* q = p; return q; }"), ["copies to return"]);
    assert_eq!(summary("void* kept; void f(void* p) { kept = p; }"), ["copies to kept, stores in kept"]);
}

#[test]
fn mutual_recursion_makes_the_handle_unknown() {
    assert_eq!(summary("void f(void* p); void g(void* p) { f(p); } void f(void* p) { g(p); }"), ["recurses"]);
}
