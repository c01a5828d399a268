use gpulint_ir::{InstrKind, Program};

use crate::{check_function, function, items, project};

#[track_caller]
fn check(statements: &str, expected: &[&str]) {
    check_function("a.rs", &format!("fn f(a: A, b: B) -> R {{ {statements} }}"), "f", expected);
}

#[test]
fn results_are_transparent_or_failures() {
    check("let s = g()?; Ok(Some(s))", &["% = g(); [failed(%)]; return %", "% = g(); [!failed(%)]; s = %; return s"]);
    check("if a.is_null() { Err(b) } else { None }", &["[a == 0]; % = failure(b); return %", "[!a == 0]; return 0"]);
    check("try!(a);", &["[failed(a)]; return a", "[!failed(a)]"]);
    check("ensure!(a, \"no\");", &["[a != 0]", "[!a != 0]; % = failure(?); return %"]);
}

#[test]
fn addresses_survive_casts_and_unsafe() {
    let source = "let mut s = ptr::null_mut(); unsafe { g(&mut s as *mut _, &raw mut s, addr_of_mut!(s)) };";
    check(source, &["s = 0; g(&s, &s, &s)"]);
}

#[test]
fn patterns_test_and_bind() {
    check(
        "match a { Ok(s) => s, Err(e) => return Err(e) }",
        &["[failed(a)]; e = ?; % = failure(e); return %", "[!failed(a)]; s = a; return s"],
    );
    check(
        "match a { OK | 1 => g(), _ => {} };",
        &["[a == OK]; g()", "[!a == OK]; [a == 1]; g()", "[!a == OK]; [!a == 1]"],
    );
    check("if let Some(s) = &a.s { g(s); }", &["[a.s != 0]; s = &a.s; g(s)", "[!a.s != 0]"]);
    check("let Some(s) = a else { panic!() }; s", &["[a != 0]; s = a; return s", "[!a != 0]; halt"]);
    check(
        "while let Some(s) = a.pop() { g(s); };",
        &["$1 = a.pop(); [$1 != 0]; s = $1; g(s); again", "$1 = a.pop(); [!$1 != 0]"],
    );
    check("let (a, S { h, .. }) = a;", &["h = a.1.h; a = a.0"]);
    check("for (i, s) in &a { g(s); };", &["[?]; $1 = a[?]; i = $1.0; s = $1.1; g(s); again", "[!?]"]);
    check(
        "if let Some(s) = a && s > 1 { g(s); }",
        &["[a != 0]; s = a; [s > 1]; g(s)", "[a != 0]; s = a; [!s > 1]", "[!a != 0]"],
    );
}

#[test]
fn a_guard_falls_through() {
    check(
        "match a { Some(s) if b => 1, _ => 2 }",
        &[
            "[a != 0]; s = a; % = b; [% != 0]; s = a; return 1",
            "[a != 0]; s = a; % = b; [!% != 0]; return 2",
            "[!a != 0]; return 2",
        ],
    );
}

#[test]
fn macros_have_their_meaning_or_are_calls() {
    check("assert_eq!(g(), 0, \"failed\");", &["% = g(); [% != 0]; halt", "% = g(); [!% != 0]"]);
    check("vec![a; 4]", &["% = list{a, 4}; return %"]);
    check("m::check!(g(a), n = b);", &["% = g(a); m::check!(%, b)"]);
    check("log!(? a.x);", &["unknown(a); log!(?)"]);
    check("if matches!(a, None) { g(); }", &["[a == 0]; g()", "[!a == 0]"]);
}

#[test]
fn cfg_chooses_statements() {
    check(
        "#[cfg(a)] { g() } #[cfg(not(a))] { 1 }",
        &["[configured(a)]; % = g(); return %", "[!configured(a)]; return 1"],
    );
    check("#[cfg(feature = \"x\")] g();", &["[configured(feature=\"x\")]; g()", "[!configured(feature=\"x\")]"]);
}

#[test]
fn loops_labels_and_closures() {
    check("let x = 'out: loop { loop { break 'out a; } }; x", &["x = a; jump; return x"]);
    check("b.call_once(|| g(a));", &["b.call_once(unit1)", "% = g(a); return %"]);
    check("(a, _) = (b, 1);", &["$1 = tuple{0=b, 1=1}; a = $1.0"]);
}

#[test]
fn self_is_the_record() {
    let source = "impl<T> m::S<T> { fn f(&self) -> Self { Self { h: Self::g(self.h), ..*self } } }";
    check_function("a.rs", source, "f", &["% = m::S::g(this.h); % = m::S{h=%, ..=(*this)}; return %"]);
}

#[test]
fn items_are_outlined() {
    let source = r#"
#[derive(Debug, Clone)] struct A(*mut u8, [Event; 2]);
struct B { h: Option<sys::CUstream> }
impl Clone for B { fn clone(&self) -> Self { todo!() } }
impl Drop for B { fn drop(&mut self) {} }
impl B { fn leak(self, (x, y): (u8, &str)) -> ! { loop {} } }
extern "C" { fn cuInit(flags: u32) -> i32; }
const TABLE: [u8; 2] = [1, 2];
thread_local! { pub static T: Cell<usize> = const { Cell::new(0) } }
lazy_static::lazy_static! { static ref L: Device = first(); }
cfg_if! { if #[cfg(unix)] { fn unix() {} } }
mod tests {
    #[tokio::test(flavor = "x")] async fn t() { static mut S: [u8; 1] = [0]; }
}
"#;
    let expected = [
        "A Defaulted, Automatic 0: u8*, Automatic 1: Event[]",
        "B Custom drops, Automatic h: Option<sys::CUstream>",
        "ThreadLocal T: Cell<usize>",
        "Static L: Device",
        "Static tests::S: u8[]",
        "Method B::clone() B",
        "Destructor B::drop() ?",
        "Method B::leak(: tuple<u8, const str&>) ? never consumes",
        "Initializer T() ?",
        "Initializer L() ?",
        "Free unix() ?",
        "Free tests::t() ? test @tokio::test(flavor = \"x\")",
        "Initializer tests::S() ?",
    ];
    assert_eq!(items("a.rs", source), expected);
    check_function("a.rs", source, "L", &["L = first()"]);
    check_function("a.rs", source, "S", &["S = list{0}"]);
}

#[test]
fn spans_point_into_the_file() {
    let source =
        "\u{feff}#!/usr/bin/env run\r\n// é\rfn f() { /* é /* } */ */ g('}', \"é{\", r#\"\"}\"#, 'é');\r\n h::<'a>() }";
    let project = project(&[("a.rs", source)]);
    let instrs = project.body(function(&project, "f")).blocks.iter().flat_map(|block| &block.instrs);
    let calls = instrs.filter(|instr| matches!(instr.kind, InstrKind::Call(_)));
    let expected = ["g('}', \"é{\", r#\"\"}\"#, 'é')", "h::<'a>()"];
    assert_eq!(calls.map(|call| project.snippet(call.span)).collect::<Vec<_>>(), expected);
}

#[test]
fn an_associated_types_bounds_may_come_before_its_value() {
    for bounds in ["where Self: 'a = &'a u8", "where T: Iterator<Item = u8>, Self: 'a, = u8", "= u8 where Self: 'a"] {
        let source = format!("impl Lend for A {{ type Item<'a> {bounds}; fn f() {{ g(); }} }}");
        check_function("a.rs", &source, "f", &["g()"]);
    }
}
