use gpulint_ir::{InstrKind, Program};

use crate::{check_function, function, items, project};

#[track_caller]
fn check(statements: &str, expected: &[&str]) {
    let body: String = statements.lines().map(|line| format!("    {line}\n")).collect();
    check_function("a.py", &format!("def f(a, b):\n{body}"), "f", expected);
}

#[test]
fn tuples_are_taken_apart() {
    check("err, s = rt.create()", &["$1 = rt.create(); err = $1[0]; s = $1[1]"]);
    check("(err,) = g()", &["$1 = g(); err = $1[0]"]);
    check("a, b = b, a", &["$1 = b; $2 = a; a = $1; b = $2"]);
    check("err, *rest = g()", &["$1 = g(); err = $1[0]; rest = list{$1[1], $1[2], $1[3]}"]);
    check("*rest, last = g()", &["$1 = g(); unknown($1); rest = ?; last = $1[?]"]);
    check("x = a.y = g()", &["$1 = g(); x = $1; a.y = $1"]);
}

#[test]
fn with_exits_on_every_way_out() {
    check(
        "with g() as x:\n    if a: return x\n    h()",
        &[
            "$1 = g(); x = $1.__enter__(); [a != 0]; $1.__exit__(); return x",
            "$1 = g(); x = $1.__enter__(); [!a != 0]; h(); $1.__exit__()",
        ],
    );
    check(
        "with (a as x, b):\n    pass",
        &["$1 = a; x = $1.__enter__(); $2 = b; $2.__enter__(); $2.__exit__(); $1.__exit__()"],
    );
    check("with a as (x, y): pass", &["$1 = a; $2 = $1.__enter__(); x = $2[0]; y = $2[1]; $1.__exit__()"]);
}

#[test]
fn try_runs_its_clauses() {
    check(
        "try:\n    g()\nexcept E as e:\n    raise\nelse:\n    h()\nfinally:\n    free(a)",
        &["[?]; g(); h(); free(a)", "[!?]; e = ?; throw; free(a); throw"],
    );
}

#[test]
fn operators_become_calls_and_comparisons() {
    check(
        "if a not in b: del b[a]",
        &["% = b.__contains__(a); [% != 0]", "% = b.__contains__(a); [!% != 0]; b.__delitem__(a)"],
    );
    check("del a, b.c", &["a = 0; b.c = 0"]);
    check("assert a is not None", &["[a != 0]", "[!a != 0]; throw"]);
    check("x = yield a", &["x = $yield(a)"]);
    check("a.n += -0x10", &["a.n = Add(a.n, -16)"]);
    check("x = a if b else None", &["[b != 0]; x = a", "[!b != 0]; x = 0"]);
    check("g(a, *b, k={'s': a}, **b)", &["% = dict{s=a}; g(a, *=b, k=%, **=b)"]);
    check("print(f'{g(a)!r:>{b}} {a[\"k\"]}')", &["% = g(a); % = Print(%, a[\"k\"]); print(?)"]);
}

#[test]
fn attributes_named_by_a_literal_are_fields() {
    check("if not hasattr(a, 's'): setattr(a, 's', g())", &["[a.s != 0]", "[!a.s != 0]; a.s = g()"]);
    check("return getattr(a, 's', None)", &["return a.s"]);
    check("getattr(lib, 'cudaFree')(a)", &["lib.cudaFree(a)"]);
}

#[test]
fn loops_and_comprehensions() {
    check(
        "for k, v in a:\n    break\nelse:\n    g()",
        &["[?]; $1 = a[?]; $2 = $1; k = $2[0]; v = $2[1]; jump", "[!?]; g()"],
    );
    check(
        "return [g(x) for x in a]",
        &["$1 = list{}; [?]; $2 = a[?]; x = $2; % = g(x); $1.append(%); again", "$1 = list{}; [!?]; % = $1; return %"],
    );
}

#[test]
fn match_compares_and_captures() {
    check(
        "match a:\n    case E.OK: g()\n    case (0, s) if b: h(s)\n    case _: raise",
        &[
            "$1 = a; [$1 == E.OK]; g()",
            "$1 = a; [!$1 == E.OK]; s = $1[1]; [? != 0]; [b != 0]; h(s)",
            "$1 = a; [!$1 == E.OK]; s = $1[1]; [? != 0]; [!b != 0]; throw",
            "$1 = a; [!$1 == E.OK]; s = $1[1]; [!? != 0]; throw",
        ],
    );
}

#[test]
fn closures_capture() {
    check("@atexit.register\ndef done(): free(a)", &["done = unit1; atexit.register(done)", "free(a)"]);
    check("g(lambda h=a.h: free(h))", &["g(unit1)", "h = a.h; % = free(h); return %"]);
}

#[test]
fn only_what_python_makes_local_is_local() {
    let source = "def f():\n global g\n import m\n g = x = m\n def h():\n  nonlocal x\n  x = y = 1\n (z := 2)";
    let project = project(&[("a.py", source)]);
    let locals = project.body(function(&project, "f")).locals.iter().filter(|local| !local.name.starts_with('$'));
    let locals: Vec<_> = locals.map(|local| (local.name.as_str(), local.unit)).collect();
    assert_eq!(locals, [("x", 0), ("h", 0), ("z", 0), ("y", 1)]);
}

#[test]
fn a_local_name_for_a_module_is_seen_through() {
    let source = "import cupy\ndef f(p):\n rt = cupy.cuda.runtime\n rt.free(p)";
    check_function("a.py", source, "f", &["rt = cupy.cuda.runtime; cupy.cuda.runtime.free(p)"]);
}

#[test]
fn the_top_level_is_a_function() {
    let source = "x = g()\n@d\ndef f(): h()\nclass C:\n pool = {}\n def m(self): pass\nif __name__ == '__main__': f()";
    let start = "x = g(); C.pool = dict{}";
    let paths = [format!("{start}; [configured(__main__)]; f()"), format!("{start}; [!configured(__main__)]")];
    check_function("a.py", source, "<module>", &[&paths[0], &paths[1]]);
}

#[test]
fn the_receiver_is_this() {
    check_function("a.py", "class C:\n def f(me, a): me.x = lambda: me.y", "f", &["this.x = unit1", "return this.y"]);
    check_function("a.py", "class C:\n @classmethod\n def f(cls): cls.one = cls()", "f", &["this.one = C()"]);
}

#[test]
fn items_are_outlined() {
    let source = r#"
import threading
try:
    import cupy
except ImportError:
    cupy = None
LOCAL = threading.local()
CACHE: Dict[int, "a.B"] = {}
class Pool(Base, metaclass=M):
    shared = []
    stream = None
    size: int
    def __init__(self, q: Optional[dpctl.SyclQueue] = None, *rest):
        global COUNT
        COUNT = 1
        err, self.stream = create()
        if q: self.by_queue = collections.defaultdict(list); self.seen = {q}
    def __del__(self): pass
    @staticmethod
    def make(n) -> "Pool | None": pass
@pytest.mark.parametrize("n", range(3))
async def test_it(n) -> NoReturn: pass
"#;
    let expected = [
        "Pool < Base Forbidden drops, Static shared: list, Automatic stream: ?, Automatic size: int, \
         Automatic by_queue: collections::defaultdict, Automatic seen: set",
        "Static LOCAL: threading::local",
        "Static CACHE: dict<int, a::B>",
        "Static COUNT: ?",
        "Initializer <module>() ?",
        "Constructor Pool::__init__(q: dpctl::SyclQueue) ? variadic",
        "Destructor Pool::__del__() ?",
        "Free Pool::make(n: ?) Pool @staticmethod()",
        "Free test_it(n: ?) NoReturn test never @pytest::mark::parametrize(\"n\", range(3))",
    ];
    assert_eq!(items("a.py", source), expected);
}

#[test]
fn spans_point_into_the_file() {
    let source = "\u{feff}# é\r\ndef f(a):  # note\r\n\tx = g(a,  # é\r\n\t      1)\r\n\tif x: \\\r\n h( x )\r\n";
    let project = project(&[("a.py", source)]);
    let instrs = project.body(function(&project, "f")).blocks.iter().flat_map(|block| &block.instrs);
    let calls = instrs.filter(|instr| matches!(instr.kind, InstrKind::Call(_)));
    assert_eq!(calls.map(|call| project.snippet(call.span)).collect::<Vec<_>>(), ["g(a,  # é\r\n\t      1)", "h( x )"]);
}

#[test]
fn properties_are_marked_methods_and_are_read_as_fields() {
    let source = "class A:
    @property
    def a(self): return self.b
    @a.setter
    def a(self, value): pass
    @functools.cached_property
    def b(self): pass
    @cached_property
    # Made once.
    def c(self): pass
";
    let expected = [
        "Method A::a() ? @property()",
        "Method A::a(value: ?) ? @a::setter()",
        "Method A::b() ? @functools::cached_property()",
        "Method A::c() ? @cached_property()",
    ];
    assert_eq!(items("a.py", source)[2..], expected);
    check_function("a.py", source, "a", &["return this.b"]);
}

#[test]
fn rest_parameters_have_a_name_and_a_position() {
    for (params, variadic, rest) in [
        ("self, entry, *args: int, check=True, **options", true, Some(("args", 1))),
        ("*args", true, Some(("args", 0))),
        ("self, **options", true, None),
        ("self, a, /, *, b", false, None),
    ] {
        let project = project(&[("a.py", &format!("class A:\n    def f({params}): pass"))]);
        let found = project.function(function(&project, "f"));
        let found_rest = found.rest_param.map(|rest| (rest.name.as_str(), rest.position));
        assert_eq!((found.variadic, found_rest), (variadic, rest), "for {params}");
    }
    check_function("a.py", "def f(entry, *args): entry(1, *args)", "f", &["args = ?; (entry)(1, *=args)"]);
}

#[test]
fn any_expression_may_be_unpacked_without_parentheses() {
    let lowered = |code: &str| {
        let project = project(&[("a.py", &format!("def f(a, n):\n {code}"))]);
        (crate::paths(project.body(function(&project, "f"))).join("\n").replace("*=", ""), crate::reasons(&project))
    };
    for (bare, enclosed) in [
        ("return a, *(None,) * n", "return (a, *(None,) * n)"),
        ("x = *[a], *'bc'", "x = (*[a], *'bc')"),
        ("for x in *{a}, n: g(x)", "for x in (*{a}, n): g(x)"),
    ] {
        assert_eq!(lowered(bare), (lowered(enclosed).0, Vec::new()), "for {bare}");
    }
    assert_eq!(lowered("g(a[..., *(None,) * n])").1, [""; 0]);
}

#[test]
fn operators_bind_as_in_python() {
    check("x = -a ** b * 2 + 1", &["% = Other(a, b); % = Other(%); % = Multiply(%, 2); x = Add(%, 1)"]);
    check(
        "if not a == b or g(): h()",
        &["[a == b]; % = g(); [% != 0]; h()", "[a == b]; % = g(); [!% != 0]", "[!a == b]; h()"],
    );
    check("x = 1if a else 2e-3", &["[a != 0]; x = 1", "[!a != 0]; x = ?"]);
    check("type(a).x = b", &["% = type(a); %.x = b"]);
}

#[test]
fn old_and_new_syntax_is_read() {
    for code in [
        "print 'a', g(a); exec a in b",
        "print >>a, b,",
        "try: g(async=True)\n except A, e: raise B, e",
        "x = lambda (c, d), *e: c <> .5",
        "type T[U] = list[U]; match = case = print",
        "async with (a as c, b as d,): await c",
        "x = [y async for y, *z in a if (w := y) if z]",
        "x = {**a, 1: b}, {*a}, a[::2, ..., b:]",
        "x = f'{a=} {a!r:{b}} {{ \\N{BULLET} {f\"{b}\"}' 'c'",
        "@a[0].b\n def g[T](c: T = 1, /, *d: *T, **e) -> T: yield from c",
        "match a, b:\n  case (1 | -2, {'k': C(x=[y, *_]) as z, **r}) if z: g(); h()",
    ] {
        assert_eq!(crate::reasons(&project(&[("a.py", &format!("def f(a, b):\n {code}"))])), [""; 0], "for {code}");
    }
}
