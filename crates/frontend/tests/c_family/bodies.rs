//! Statements and expressions.

use gpulint_ir::{InstrKind, Program, Storage};

use crate::{body, check, check_body, check_paths, code_in, project};

#[test]
fn casts_and_parentheses_vanish() {
    check_body("g((void**)&p, reinterpret_cast<A<B>*>(q), (size_t)(n), (Handle)h, (LPVOID)&r);", "g(&p, q, n, h, &r)");
    check_body(
        "g(cudaStream_t(s), int(x), cudaStream_t{}, (struct a *const)b, NULL, nullptr, false);",
        "g(s, x, 0, b, 0, 0, 0)",
    );
    check_body("(void)cudaFree(p); (cudaFree)(p); (*table.release)(p);", "cudaFree(p); cudaFree(p); table.release(p)");
}

#[test]
fn a_parenthesised_variable_is_no_cast() {
    check_body(
        "x = (a) & b; y = (a) * (b); (mem_type)++;",
        "x = Remainder(a, b); y = Multiply(a, b); mem_type = Add(mem_type, 1)",
    );
}

#[test]
fn templates_are_told_from_comparisons() {
    check_body("g<A<B>, 2>(x); p->template get<T>(y);", "g(x); (*p).get(y)");
    check_body("g(a < b, c > d);", "% = a < b; % = c > d; g(%, %)");
    check_body("if (a < b && c > (d)) g();", "if a < b; g(); if c > d");
    check_body("x = a >> 1; y = size_v<T> * 2;", "x = Other(a, 1); y = Multiply(size_v, 2)");
}

#[test]
fn a_launch_is_a_call() {
    check_body(
        "k<<<g, b>>>(x); a::k<T<int>><<<g, b, 0, s>>>();",
        "$launch(k, g, b, 0, 0, x); $launch(a::k, g, b, 0, s)",
    );
}

#[test]
fn declarations_construct() {
    check_body(
        "Guard g(s); Pair<int> p{a, b}; float *q{nullptr}, r[2] = {1, 2};",
        "g = construct Guard(s); p = construct Pair<int>(a, b); q = 0; r = ?{1, 2}",
    );
    check_body("void helper(int); extern int n; Thing make(const Part *p); T *(all[4]); T (*row)[3] = in;", "row = in");
    check_body(
        "auto p = new A(1); delete[] q; auto r = new (std::nothrow) B<int>[n]{};",
        "p = new A(1); delete(q); r = new B<int>[]()",
    );
    check_body(
        "Config c = {.stream = s, .a.b = 1}; g((Config){.stream = s});",
        "c = ?{stream=s, a=1}; % = Config{stream=s}; g(%)",
    );
}

#[test]
fn local_aliases_are_replaced() {
    check_body(
        "using P = std::unique_ptr<T, D>; typedef T *Raw; P a(p); g(P{q}, Raw(r));",
        "a = construct std::unique_ptr<T, D>(p); % = construct std::unique_ptr<T, D>(q); g(%, r)",
    );
}

#[test]
fn locals_have_their_types_and_storage() {
    let project = project(&[(
        "a.cpp",
        "void f() { static thread_local std::map<int, S*> m; static const T &r = g(); struct L { ~L() {} } l; }",
    )]);
    let locals: Vec<_> = body(&project, "f").locals.iter().map(|local| (local.ty.to_string(), local.storage)).collect();
    let expected =
        [("std::map<int, S*>", Storage::ThreadLocal), ("const T&", Storage::Static), ("L", Storage::Automatic)];
    assert_eq!(locals, expected.map(|(ty, storage)| (ty.to_owned(), storage)));
    assert_eq!(code_in(&project), "r = g() [Once]");
}

#[test]
fn members_are_initialised_through_this() {
    check(
        "struct f { f() : a(1), b{[] { g(); }} { this->c = 2; h(this); } };",
        "this.a = construct ?(1); this.b = construct ?(unit1); this.c = 2; h(&this); g()",
    );
    check("struct A { S f = make(); };", "this.f = make()");
    check("static Pool f(4);", "f = construct Pool(4)");
}

#[test]
fn tuples_are_taken_apart_by_index() {
    check_body("auto [a, b] = g();", "$parts = g(); a = $parts[0]; b = $parts[1]");
    check_body("std::tie(std::ignore, b) = g();", "$parts = g(); b = $parts[1]");
    check_body("for (auto &[k, v] : m) g(v);", "if ?; $parts = m[?]; k = $parts[0]; v = $parts[1]; g(v)");
}

#[test]
fn lambdas_are_closures() {
    check_body(
        "run([&, p = q](int x) mutable -> A<B, C> { return g(p, x); });",
        "run(unit1); p = q; % = g(p, x); return %",
    );
    check_body("run(DEVICE_LAMBDA(int i) { g(i); });", "run(unit1); g(i)");
}

#[test]
fn comma_and_statement_expressions_have_values() {
    check_body("CHECK((k = create(&err), err));", "k = create(&err); % = err; CHECK(%)");
    check_body("x = ({ int t = g(); t; });", "t = g(); x = t");
}

#[test]
fn openmp_lines_make_regions() {
    check_body(
        "#pragma omp parallel\n{ a();\n#pragma omp critical\nb();\n#pragma unroll\nc(); } d();",
        "a() [Parallel]; b() [Exclusive]; c() [Parallel]; d()",
    );
}

#[test]
fn control_flow_has_the_written_paths() {
    check_paths("void f() { if (a() && b()) c(); else d(); }", &["a b c", "a b d", "a d"]);
    check_paths("void f() { if (a()) goto out; b(); out: c(); }", &["a b c", "a c"]);
    check_paths(
        "void f() { switch (x) { case 1: a(); case 2: b(); break; default: c(); } d(); }",
        &["a b d", "b d", "c d"],
    );
    check_paths("void f() { for (a(); x; b()) { if (y) continue; if (z) break; c(); } }", &["a", "a b", "a c b"]);
    check_paths("void f() { do { a(); if (x) break; b(); } while (0); c(); }", &["a b c", "a c"]);
    check_paths("void f() { while (true) { if (a()) return; } b(); }", &["a"]);
    check_paths(
        "void f() { try { a(); if (x) throw E{}; b(); } catch (...) { c(); throw; } }",
        &["a b", "a c throw", "c throw"],
    );
    check_paths("void f() try { a(); } catch (E &e) { b(); }", &["a", "b"]);
    check_paths("void f() { if (auto s = a(); s) b(); x ? c() : d(); }", &["a b c", "a b d", "a c", "a d"]);
}

#[test]
fn a_caught_exception_is_a_local() {
    let project =
        crate::project(&[("a.cpp", "void f() { try { a(); } catch (const Error &e) { e.what(); } catch (...) {} }")]);
    let named = crate::body(&project, "f").locals.iter().filter(|local| !local.name.is_empty());
    assert_eq!(named.map(|local| (&*local.name, &*local.ty.name)).collect::<Vec<_>>(), [("e", "Error")]);
}

#[test]
fn unknown_macros_stay_calls() {
    check_body(
        "ASSERT_EQ(g(), 0) << \"no\"; assert(p); OF_TYPE(struct a *, <, x);",
        "% = g(); % = ASSERT_EQ(%, 0); assert(p); OF_TYPE(?, ?, x)",
    );
    check_body("Py_BEGIN_ALLOW_THREADS\na(x);\nTRACE(x)\nb(\"%\" PRIu64);", "a(x); TRACE(x); b(\"…\")");
    check_paths(
        "void f() { list_for_each(x, all) { a(); } b(); }",
        &["list_for_each a list_for_each b", "list_for_each b"],
    );
    check_paths("void f() { EXPECT_NO_THROW({ a(); }); GET(x, return -1); b(); }", &["a EXPECT_NO_THROW GET b"]);
}

#[test]
fn a_pointer_named_after_an_api_function_is_that_function() {
    let project =
        project(&[("a.cpp", "void f() { auto clCreateProgramWithILKHR = load(); clCreateProgramWithILKHR(c); }")]);
    assert_eq!(code_in(&project), "load(); clCreateProgramWithILKHR(c)");
}

#[test]
fn cpp_keywords_are_names_in_c() {
    let project = project(&[("a.c", "void f(struct a *this) { int new = this->class; delete(new); }")]);
    assert_eq!(code_in(&project), "new = (*this).class; delete(new)");
}

#[test]
fn an_error_spoils_only_its_statement() {
    check_body("a(); p = g(q) @ r; b();", "a(); p = g(q); unknown(p, r); b()");
    check_body("a(x @ y, z); b();", "unknown(x, y); a(?, z); b()");
}

#[test]
fn a_call_starts_at_its_callee_as_written() {
    let source = "#define CHECK(x) if (x) stop()\n#define gpuFree cudaFree\nvoid f() { CHECK(::cudaMalloc(&p, 4)); gpuFree(p); }";
    let project = project(&[("a.cpp", source)]);
    let instrs = body(&project, "f").blocks.iter().flat_map(|block| &block.instrs);
    let calls: Vec<_> = instrs
        .filter(|instr| matches!(instr.kind, InstrKind::Call(_)))
        .map(|instr| project.snippet(instr.span))
        .collect();
    assert_eq!(calls, ["::cudaMalloc(&p, 4)", "CHECK(::cudaMalloc(&p, 4))", "gpuFree(p)"]);
}

#[test]
fn a_launch_may_have_gaps_in_its_chevrons() {
    for launch in ["k << <1, 2, 0, s >> > (x);", "k< < <1, 2, 0, s> > >(x);", "k < /* c */ <<1, 2, 0, s>\n>>(x);"] {
        check_body(launch, "$launch(k, 1, 2, 0, s, x)");
    }
    check_body("operator<< <T>(out, x);", "operator<<<T>(out, x)");
}

#[test]
fn placement_new_has_the_value_of_its_place() {
    check_body("A *a = new (raw) A(); b = ::new (static_cast<void *>(&slot)) B<int>[n]{0};", "a = raw; b = &slot");
    check_body("a = new (next()) A(s, g(), 1);", "% = g(); unknown(s, %); a = next()");
    check_body("new (raw) A{s};", "unknown(s)");
    for options in ["(std::nothrow)", "(nothrow)", "(std::align_val_t(64))", "(__FILE__, __LINE__)"] {
        check_body(&format!("a = new {options} A(s);"), "a = new A(s)");
    }
    check_body("a = new (A)(s);", "a = new A(s)");
}
