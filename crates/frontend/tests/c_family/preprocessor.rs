//! Macros, `#if` and includes.

use gpulint_frontend::Options;
use gpulint_ir::{FileId, Language, Name, Program};

use crate::{API, check, check_paths, code_in, project, project_with};

#[test]
fn macros_expand_as_a_compiler_would() {
    check(
        "#define A(x, ...) g(#x, x ## 1, ## __VA_ARGS__)\nvoid f() { A(p); A(q, 1, 2); }",
        "g(\"p\", p1); g(\"q\", q1, 1, 2)",
    );
    check("#define A(x, ...) g(x __VA_OPT__(, 0,) __VA_ARGS__)\nvoid f() { A(p); A(q, 1); }", "g(p); g(q, 0, 1)");
    check(
        "#define J(a, b) a ## b\n#define K(a, b) J(a, b)\n#define V cuda\nvoid f() { K(V, Free)(p); J(, g)(); }",
        "cudaFree(p); g()",
    );
    check("#define g(x) g(h(x))\n#define h(x) g(x)\n#define n n\nvoid f() { g(n); }", "% = g(n); g(%)");
    check("#define ID(x) x\n#define G ID\nvoid f() { G(ID(a))(ID); }", "a(ID)");
    check("#define CALL(name, list) e = name list\nvoid f() { CALL(cudaFree, (p)); }", "e = cudaFree(p)");
}

#[test]
fn the_definition_in_force_is_used() {
    check("#define A a\nvoid f() { A();\n#undef A\nA();\n#define A b\nA(); }\n#define B c", "a(); A(); b()");
    check("/*\n#define A a\n*/\n#if 0\n#define A b\n#endif\nvoid f() { A(); }", "A()");
}

#[test]
fn the_gpu_definition_is_preferred() {
    let source = "#if HIP\n#define FREE(p) hipFree((void *)p)\n#elif CUDA\n#define FREE(p) cudaFree(p)\n#else\n#define FREE(p)\n#endif";
    check(&format!("{source}\nvoid f() {{ FREE(p); }}"), "cudaFree(p)");
    check("#ifndef GPU\n#define pool_free(p) ((void)(p))\n#endif\nvoid f() { pool_free(p); }", "pool_free(p)");
}

#[test]
fn modelled_names_survive_macros() {
    check(
        "#define cudaFree musaFree\n#define cudaSuccess musaSuccess\nvoid f() { g(cudaFree, cudaSuccess); }",
        "g(cudaFree, cudaSuccess)",
    );
    check("#define LOADED(call) pfn_ ## call\nvoid f() { LOADED(cudaFree(p)); }", "cudaFree(p)");
    check("#define ASSERT_EQ(a, b) GTEST_ASSERT_EQ(a, b)\nvoid f() { ASSERT_EQ(x, 0); }", "ASSERT_EQ(x, 0)");
}

#[test]
fn definitions_come_from_includes_then_from_a_project_that_agrees() {
    let code = |files: &[(&str, &str)]| code_in(&project(files));
    let (stops, logs) = ("#define CHECK(x) stop(x)", "#define CHECK(y) log(y)");
    let user = |line: &str| format!("{line}\nvoid f() {{ CHECK(e); }}");
    assert_eq!(code(&[("a/u.c", &user("#include \"c.h\"")), ("a/c.h", stops), ("b/c.h", logs)]), "stop(e)");
    assert_eq!(code(&[("u.c", &user("#include <b/c.h>")), ("x/a/c.h", stops), ("x/b/c.h", logs)]), "log(e)");
    assert_eq!(code(&[("u.c", &user("")), ("a.h", stops), ("b.h", "#define CHECK(z) stop(z)")]), "stop(e)");
    assert_eq!(code(&[("u.c", &user("")), ("a.h", stops), ("b.h", logs)]), "CHECK(e)");
    assert_eq!(code(&[("u.c", &user("")), ("other.c", stops)]), "CHECK(e)");
    assert_eq!(code(&[("u.c", "void f() { int TILE = 1; }"), ("a.h", "#define TILE 8")]), "TILE = 1");
}

#[test]
fn options_give_definitions_and_folders() {
    let source = "#include <c.h>\nvoid f() {\n#if LEVEL > 1\nCHECK(NAME);\n#else\nb();\n#endif\n}";
    let options = Options {
        defines: vec![("LEVEL".into(), "2".into()), ("NAME".into(), "e".into())],
        include_folders: vec!["b".into()],
        ..Options::default()
    };
    let files = [("u.c", source), ("a/c.h", "#define CHECK stop"), ("b/c.h", "#define CHECK log")];
    assert_eq!(code_in(&project_with(&files, options)), "log(e)");
}

#[test]
fn groups_of_whole_statements_are_branches() {
    let paths = |line: &str, expected: &[&str]| {
        check_paths(&format!("void f() {{\n{line}\na();\n#else\nb();\n#endif\n}}"), expected)
    };
    for line in ["#ifdef X", "#if defined(X)", "# if defined X // why", "#if X", "#if (X != 0)"] {
        paths(line, &["[!X] b", "[X] a"]);
    }
    for line in ["#ifndef X", "#if !defined(X)", "#if X == 0"] {
        paths(line, &["[!X] a", "[X] b"]);
    }
    paths("#if V < 11", &["[!V>=11] a", "[V>=11] b"]);
    paths("#if X && Y", &["[!X] b", "[X] [!Y] b", "[X] [Y] a"]);
    paths("#if 0", &["b"]);
    paths("#ifdef __CUDA_ARCH__", &["b"]);
    paths("#if 0\n{ don't\n#elif 1", &["a"]);
    check("void f() {\n#if A\nint n = 1;\n#else\nint n = 2;\n#endif\ng(n); }", "if configured(A); n = 1; n = 2; g(n)");
}

#[test]
fn groups_that_split_code_keep_one_arm() {
    check("void f() { g(a,\n#if X\nb);\n#else\nc);\n#endif\n}", "g(a, b)");
    check_paths("void f() {\n#if X\nif (a()) {\n#else\nif (b()) {\n#endif\nc(); } }", &["a", "a c"]);
    check_paths("void f() { if (x) a();\n#if X\nelse if (y) b();\n#endif\nelse c(); }", &["a", "b", "c"]);
    check("#if X\nvoid f(int a) {\n#else\nvoid f() {\n#endif\ng(a); }", "g(a)");
}

#[test]
fn a_chosen_arm_binds_the_other_groups() {
    let source = "void f() {\n#if X\nif (a()) {\n#endif\nb();\n#if X\n}\n#endif\n#if X\nc();\n#endif\n}";
    check_paths(source, &["[X] [X] a [!X]", "[X] [X] a [X] c", "[X] [X] a b [!X]", "[X] [X] a b [X] c"]);
}

#[test]
fn functions_are_found_through_macros() {
    let header = "#define gpuFree cudaFree\n#define FREE(p) gpuFree(p)\n#define GPU(name) cuda ## name\n#define JOIN(a, b) a ## b\n#define ALLOC JOIN(hip, Malloc)";
    let source = "#include \"m.h\"\nvoid a() { FREE(p); }\nvoid b() { GPU(Malloc)(&p); }\nvoid c() { ALLOC(&p); }\nvoid d() { JOIN(cuda, Free)(p); }\nvoid e() { other(); }";
    let project = project(&[("m.h", header), ("u.c", source)]);
    let found = project.functions_naming(Language::C, &API.map(Name::from), &|_| true);
    assert_eq!(found.iter().map(|&id| project.function(id).name.as_str()).collect::<Vec<_>>(), ["a", "b", "c", "d"]);
}

#[test]
fn coverage_counts_the_calls_that_were_lost() {
    let source = "int cudaFree(void *);\n#define F cudaFree(p)\n#if 0\ncudaFree(p);\n#endif\nvoid f() { // cudaFree(p)\ncudaFree(a); g(\n#if X\ncudaFree(b)\n#else\ncudaFree(c)\n#endif\n); }";
    let coverage = project(&[("a.c", source)]).coverage(&API.map(Name::from));
    assert_eq!((coverage.lexed, coverage.lowered), (3, 2));
    assert_eq!(
        coverage.missed.iter().map(|span| span.start as usize).collect::<Vec<_>>(),
        [source.find("cudaFree(c)").unwrap()]
    );
}

#[test]
fn a_cuda_name_is_not_turned_into_another_vendors() {
    let ported = |lines: &str, code: &str, expected: &str| {
        check(&format!("#ifdef AMD\n{lines}\n#endif\nvoid f() {{ {code}; }}"), expected);
    };
    ported("#define cuMemMap(...) hipMemMap(__VA_ARGS__)", "cuMemMap(p)", "cuMemMap(p)");
    ported("#define cuMemFree(p) ((CUresult)::hipFree((void *)(p)))", "cuMemFree(p)", "cuMemFree(p)");
    ported("#define cudaMallocHost(p, n) hipHostMalloc(p, n, 0)", "cudaMallocHost(&p, n)", "cudaMallocHost(&p, n)");
    ported("#define cuCtxSynchronize musaDeviceSynchronize", "cuCtxSynchronize()", "cuCtxSynchronize()");
    ported("#define cublasCreate(h) hipblasCreate(h)", "cublasCreate(&h)", "cublasCreate(&h)");
    ported("#define gpuMalloc hipMalloc", "gpuMalloc(&p)", "hipMalloc(&p)");
    ported("#define gpuMap cuMemMap\n#else\n#define gpuMap hipMemMap", "gpuMap(p)", "cuMemMap(p)");
    ported("#define gpuMap hipMemMap\n#else\n#define gpuMap cuMemMap", "gpuMap(p)", "cuMemMap(p)");
    ported("#define currentDevice(d) hipGetDevice(d)", "currentDevice(&d)", "hipGetDevice(&d)");
    ported("#define cudaCheck(e) hipAssert(e, __LINE__)", "cudaCheck(e)", "hipAssert(e, __LINE__)");
    ported("#define hipCheck(e) stop(e)\n#define cudaCheck(e) hipCheck(e)", "cudaCheck(e)", "stop(e)");
}

#[test]
fn an_unknown_macro_over_statements_runs_one_argument() {
    let paths = |code: &str, expected: &[&str]| check_paths(&format!("void f() {{ {code} }}"), expected);
    paths("PER(a(); b();, c(1, 2););", &["[!PER#0] c", "[PER#0] a b"]);
    paths(
        "PER(a();, , { b(); }, if (x) { return; }) c();",
        &["[!PER#0] [!PER#2]", "[!PER#0] [!PER#2] c", "[!PER#0] [PER#2] b c", "[PER#0] a c"],
    );
    paths("PER(, a(););", &["a"]);
    paths("if (x) PER(a();,); else b();", &["a", "b"]);
    paths(
        "PER(a();,); PER(, b(););",
        &["[!PER#0] [!PER#0] b", "[!PER#0] [PER#0]", "[PER#0] a [!PER#0] b", "[PER#0] a [PER#0]"],
    );
    check("void f() { PER(int n = 1;, long n = 2;); g(n); }", "if configured(PER#0); n = 1; n = 2; g(n)");
}

#[test]
fn other_arguments_select_nothing() {
    let paths = |code: &str, expected: &str| check_paths(&format!("void f() {{ {code} }}"), &[expected]);
    paths("TIMED(\"name\", a(););", "a TIMED");
    paths("TIMED(a(); b(););", "a b TIMED");
    paths("run([] { a(); }, [] { b(); }); run({1}, {});", "run run");
}

/// Which arms of `#if TEST` are read, in a file that has `before` above the function and may include two headers.
fn arms(before: &str, test: &str, headers: [&str; 2]) -> String {
    let source = format!("{before}\nvoid f() {{\n#if {test}\na();\n#else\nb();\n#endif\n}}\n#define LATE 1");
    let code = code_in(&project(&[("u.cpp", &source), ("c.h", headers[0]), ("d.h", headers[1])]));
    ["a", "b"].into_iter().filter(|name| code.contains(&format!("{name}()"))).collect()
}

#[test]
fn a_macro_that_is_always_one_integer_decides_a_condition() {
    for (value, test, expected) in [
        ("0", "N", "b"),
        ("0 // off", "N > 0", "b"),
        ("0", "defined(N) && !N", "a"),
        ("(64u)", "(N) >= 2 * 32", "a"),
        ("-1", "N == -1", "a"),
        ("(1 << 2)", "(N & 3) != 0", "b"),
        ("false", "N && OTHER", "b"),
        ("1", "N && OTHER", "ab"),
        ("0", "1 / N", "ab"),
        ("OTHER", "N", "ab"),
        ("1 + 1", "N * 0", "ab"),
    ] {
        assert_eq!(arms(&format!("#define N {value}"), test, ["", ""]), expected, "for {value} in {test}");
    }
    assert_eq!(arms("/*\n#define N 1\n*/\n#define N 0", "N", ["", ""]), "b");
    for guard in ["#ifndef D_H\n#define D_H", "#pragma once\n#if !defined(D_H)\n#define D_H 1"] {
        let header = format!("{guard}\n#if X\n#else\n#endif\n#define N 0\n#endif");
        assert_eq!(arms("#include \"c.h\"", "N", ["#include \"d.h\"", &header]), "b");
    }
}

#[test]
fn a_macro_that_a_build_can_change_decides_nothing() {
    for before in [
        "#ifndef N\n#define N 0\n#endif",
        "#if X\n#define N 0\n#endif",
        "#define N 0\n#if X\n#undef N\n#endif",
        "#define N(x) 0",
        "#if X\n#include \"c.h\"\n#endif",
        "#include \"c.h\"\n#if X\n#define N 1\n#endif",
        "#include \"d.h\"",
        "",
    ] {
        assert_eq!(arms(before, "N", ["#define N 0", "#ifndef N\n#define N 1\n#endif"]), "ab", "for {before}");
    }
    let two_defaults = "#ifndef M\n#define M 1\n#define N 0\n#endif\n#ifndef K\n#define K 1\n#endif";
    assert_eq!(arms("#include \"c.h\"", "N", [two_defaults, ""]), "ab");
    assert_eq!(arms("", "LATE", ["", ""]), "ab");
}

#[test]
fn conditions_follow_edits_of_a_constant() {
    let mut project = project(&[
        ("a.h", "#include \"b.h\"\n"),
        ("b.h", "#define N 0\n"),
        ("u.c", "#include \"a.h\"\nvoid f() {\n#if N\na();\n#endif\n}"),
    ]);
    assert_eq!(code_in(&project), "");
    for (file, text, expected) in [
        (1, "int n;\n#define N 0\n", ""),
        (1, "#define N 1\n", "a()"),
        (0, "/*\n#include \"b.h\"\n*/", "if configured(N); a()"),
    ] {
        project.edit(FileId(file), text.into());
        assert_eq!(code_in(&project), expected, "for {text}");
    }
}
