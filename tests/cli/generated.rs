//! Generated functions whose leaks are known from running every path.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Project, list, text};

const FLAGS: usize = 3;
const HANDLES: usize = 2;

#[derive(Clone, Debug)]
enum Statement {
    /// Releases the handle if it is there, and sets it to null.
    Release(usize),
    Swap,
    Set(usize, bool),
    If(usize, Vec<Statement>, Vec<Statement>),
    Return,
    Abort,
    /// Jumps to the last part of the function.
    Finish,
}

fn block(jumps: bool) -> impl Strategy<Value = Vec<Statement>> {
    let simple = prop_oneof![
        6 => (0..HANDLES).prop_map(Statement::Release),
        1 => Just(Statement::Swap),
        2 => (0..FLAGS, any::<bool>()).prop_map(|(flag, value)| Statement::Set(flag, value)),
        1 => Just(Statement::Return),
        1 => Just(Statement::Abort),
        1 => Just(if jumps { Statement::Finish } else { Statement::Swap }),
    ];
    let statement = simple.prop_recursive(3, 16, 3, |inner| {
        let side = || prop::collection::vec(inner.clone(), 0..3);
        (0..FLAGS, side(), side()).prop_map(|(flag, then, otherwise)| Statement::If(flag, then, otherwise))
    });
    prop::collection::vec(statement, 1..6)
}

fn written(block: &[Statement]) -> String {
    let line = |statement: &Statement| match statement {
        Statement::Release(handle) => format!("if (h{handle}) cudaEventDestroy(h{handle});\nh{handle} = NULL;\n"),
        Statement::Swap => "std::swap(h0, h1);\n".to_owned(),
        Statement::Set(flag, value) => format!("f{flag} = {value};\n"),
        Statement::If(flag, then, otherwise) => {
            format!("if (f{flag}) {{\n{}}} else {{\n{}}}\n", written(then), written(otherwise))
        }
        Statement::Return => "return;\n".to_owned(),
        Statement::Abort => "abort();\n".to_owned(),
        Statement::Finish => "goto finish;\n".to_owned(),
    };
    block.iter().map(line).collect()
}

struct Machine {
    flags: [bool; FLAGS],
    /// Which acquisition each variable holds.
    held: [Option<usize>; HANDLES],
}

impl Machine {
    /// The statement that left the block, if one did.
    fn run<'s>(&mut self, block: &'s [Statement]) -> Option<&'s Statement> {
        block.iter().find_map(|statement| {
            match statement {
                Statement::Release(handle) => self.held[*handle] = None,
                Statement::Swap => self.held.swap(0, 1),
                Statement::Set(flag, value) => self.flags[*flag] = *value,
                Statement::If(flag, then, otherwise) => {
                    return self.run(if self.flags[*flag] { then } else { otherwise });
                }
                Statement::Return | Statement::Abort | Statement::Finish => return Some(statement),
            }
            None
        })
    }
}

fn leaks(body: &[Statement], finish: &[Statement]) -> BTreeSet<usize> {
    let lost = |choice: usize| {
        let flags = std::array::from_fn(|flag| choice >> flag & 1 == 1);
        let mut machine = Machine { flags, held: std::array::from_fn(Some) };
        let end = match machine.run(body) {
            None | Some(Statement::Finish) => machine.run(finish),
            end => end,
        };
        if matches!(end, Some(Statement::Abort)) { [None; HANDLES] } else { machine.held }
    };
    (0..1 << FLAGS).flat_map(lost).flatten().collect()
}

/// A condition of several parts, each `?` of which stands for a flag of its own.
fn condition() -> impl Strategy<Value = String> {
    let part = prop::sample::select(["?", "!?", "unlikely(?)"].as_slice()).prop_map(String::from);
    part.prop_recursive(2, 4, 2, |inner| {
        (inner.clone(), prop::sample::select(["||", "&&"].as_slice()), inner)
            .prop_map(|(left, by, right)| format!("({left} {by} {right})"))
    })
}

/// How a function gets a handle, and how it lets that go.
const HOLDERS: [(&str, &str); 5] = [
    ("void* h; cudaMalloc(&h, 4);", "cudaFree(h);"),
    ("void* h; cudaMalloc(&h, 4); auto done = [&] { cudaFree(h); };", "done();"),
    ("Plain h; set_up(&h);", "clean_up(&h);"),
    ("Owner* h = new Owner(4);", "delete h;"),
    ("cuCtxPushCurrent(context);", "cuCtxPopCurrent(nullptr);"),
];
const TYPES: &str = "struct Plain { void* block; };
void set_up(Plain* it) { cudaMalloc(&it->block, 4); }
void clean_up(Plain* it) { cudaFree(it->block); }
struct Owner { Owner(int n) { cudaMalloc(&block, n); } Owner(const Owner&) = delete; ~Owner() { cudaFree(block); } void* block; };
";

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_exit_without_its_release_is_shown_by_default(
        (acquire, release) in prop::sample::select(HOLDERS.as_slice()),
        exits in prop::collection::vec((condition(), any::<bool>(), prop::bool::weighted(0.7)), 1..4),
    ) {
        let exit = |(condition, logs, releases): &(String, bool, bool)| {
            let (log, release) = (if *logs { "if (?) puts(\"\");" } else { "" }, if *releases { release } else { "" });
            format!("if ({condition}) {{ {log} {release} return -1; }}\n")
        };
        let body = String::from_iter(exits.iter().map(exit));
        let body = String::from_iter(body.split_inclusive('?').zip(0..).map(|(part, flag)| part.replace('?', &format!("f[{flag}]"))));
        let source = format!("{TYPES}int work(const bool* f) {{\n{acquire}\n{body}{release}\nreturn 0;\n}}\n");
        let report = Project::new(&[("f.cpp", &source)]).report(&[]);
        prop_assert_eq!(list(&report["findings"]).len(), usize::from(exits.iter().any(|exit| !exit.2)), "{}", source);
    }

    #[test]
    fn the_findings_are_the_leaks_of_some_path(body in block(true), finish in block(false)) {
        let source = format!(
            "void f(bool f0, bool f1, bool f2) {{\ncudaEvent_t h0, h1;\ncudaEventCreate(&h0);\ncudaEventCreate(&h1);\n{}finish:\n{}}}\n",
            written(&body),
            written(&finish),
        );
        let report = Project::new(&[("f.cpp", &source)]).report(&["--pedantic"]);
        let found: BTreeSet<String> = list(&report["findings"]).iter().map(|finding| text(&finding["symbol"]).to_owned()).collect();
        let expected: BTreeSet<String> = leaks(&body, &finish).iter().map(|handle| format!("h{handle}")).collect();
        prop_assert_eq!(found, expected, "{}", source);
    }
}
