//! Encodings of files and of their names, and the kinds of file that are read.

use std::fs;

use encoding_rs::{BIG5, GBK, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

use crate::support::{LEAK, MISMATCH, NOTHING, Project, list, text};

/// The text with these bytes for each `@`.
fn with(text: &str, bytes: &[u8]) -> Vec<u8> {
    text.split('@').map(str::as_bytes).collect::<Vec<_>>().join(bytes)
}

fn holding(bytes: &[u8]) -> Project {
    let project = Project::new(&[]);
    project.write("a.cu", bytes);
    project
}

#[track_caller]
fn assert_fixes(project: &Project, expected: &[u8]) {
    project.run(&["check", "--fix"]).exits(0);
    assert_eq!(fs::read(project.path("a.cu")).unwrap(), expected);
}

#[test]
fn half_a_character_is_no_backslash() {
    for (encoding, words) in
        [(SHIFT_JIS, "ここでストリームの解放が可能"), (BIG5, "這個串流已經建立成功"), (GBK, "创建一个流的函数誠")]
    {
        let word = &*encoding.encode(words).0;
        assert!(word.ends_with(b"\\"));
        for middle in ["// @\n", "// @\r\n", "// @\r", "puts(\"@\"); "] {
            let source =
                format!("void f() {{\n cudaStream_t s; cudaStreamCreate(&s); {middle} cudaStreamDestroy(s);\n}}\n");
            let project = holding(&with(&source, word));
            assert_eq!(project.found(&[]), NOTHING, "{word:x?} {middle:?}");
            project.write("a.cu", with(&source.replace("Destroy", "Query"), word));
            assert_eq!(project.found(&[]).len(), 1, "{word:x?} {middle:?}");
        }
    }
}

#[test]
fn a_real_backslash_stays_one() {
    let source = |middle: &str| {
        format!("void f() {{\n cudaStream_t s; cudaStreamCreate(&s); {middle} cudaStreamDestroy(s);\n}}")
    };
    for (middle, findings) in [("// caf@ \\\n", 1), ("// caf@ caf@\\\n", 1), ("puts(\"\\\"caf@\\\"\");", 0)] {
        assert_eq!(holding(&with(&source(middle), b"\xe9")).found(&[]).len(), findings, "{middle}");
    }
}

#[test]
fn columns_count_the_characters_of_any_encoding() {
    for (encoding, words) in
        [(GBK, "释放这个函数申请的内存"), (WINDOWS_1252, "Größe"), (WINDOWS_1251, "освободить память")]
    {
        let source = MISMATCH.replace("cudaFree", &format!("/* {words} */ cudaFree"));
        let report = holding(&encoding.encode(&source).0).report(&[]);
        assert_eq!(report["findings"][0]["column"], 10 + words.chars().count(), "{words}");
    }
}

#[test]
fn a_fix_keeps_bytes_that_fit_no_one_encoding() {
    for (head, word) in [
        (&b""[..], &b"\xca\xcd\xb7\xc5"[..]),
        (b"", b"\x81\x8d\xff"),
        (b"// \xa9 2020\n", "释放内存".as_bytes()),
        (b"\xef\xbb\xbf// d\xe9j\xe0 lib\xe9r\xe9\n", "é😀".as_bytes()),
    ] {
        let source = |release: &str| [head, &with(&MISMATCH.replace("cudaFree(p);", release), word)].concat();
        assert_fixes(&holding(&source("/* @ */ cudaFree(p); // @")), &source("/* @ */ cudaFreeHost(p); // @"));
    }
}

#[test]
fn utf32_is_read_and_fixed() {
    for unit in [u32::to_le_bytes, u32::to_be_bytes] {
        let saved =
            |text: &str| format!("\u{feff}{text}// 😀").chars().map(u32::from).flat_map(unit).collect::<Vec<_>>();
        let project = holding(&saved(MISMATCH));
        assert_eq!(project.found(&[]), ["a.cu:4 mismatched-release"]);
        assert_fixes(&project, &saved(&MISMATCH.replace("cudaFree", "cudaFreeHost")));
        holding(&saved(LEAK)[4..]).run(&["check"]).exits(0).says("skipped a.cu");
    }
}

#[test]
fn modules_and_windowed_scripts_are_read() {
    let module = format!("module;\n#include <cuda.h>\nexport module work;\nimport std;\nexport {LEAK}");
    let script = "from cuda.bindings import runtime\ndef f():\n    _, s = runtime.cudaStreamCreate()\n";
    for (name, source, line) in [("a.cppm", &module[..], 7), ("a.ixx", &module, 7), ("a.pyw", script, 3)] {
        assert_eq!(Project::new(&[(name, source)]).found(&[]), [format!("{name}:{line} unreleased-handle")]);
    }
}

fn skipped(project: &Project) -> Vec<String> {
    list(&project.report(&[])["skipped"]).iter().map(|file| text(&file["path"]).into()).collect()
}

#[test]
fn templates_and_fortran_in_any_case_are_named() {
    let lower = "istat = cudastreamcreate(s)\n";
    let named = [("a.cu.in", LEAK), ("b.h.j2", LEAK), ("c.f90", lower), ("d.F90.in", "i = CUDAFREE (p)")];
    let silent = [("config.h.in", "#define V @V@"), ("notes.in", LEAK), ("e.go", lower), ("f.f90", "call FREE(p)")];
    assert_eq!(skipped(&Project::new(&[named, silent].concat())), named.map(|(name, _)| name));
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf8_stay_apart() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let names = [&b"caf\xe8.cu"[..], b"caf\xe9.cu", "caf\u{fffd}.cu".as_bytes()].map(OsStr::from_bytes);
    let project = Project::in_git(&[("notes.txt", "")]);
    let path = |name: &OsStr| project.path("").join(name);
    let are_fixed = || names.map(|name| fs::read_to_string(path(name)).unwrap().contains("cudaFreeHost"));
    names.iter().for_each(|name| fs::write(path(name), MISMATCH).unwrap());
    assert_eq!(project.found(&[]), ["caf\u{fffd}.cu:4 mismatched-release"; 3]);
    project.commit();
    assert_eq!(project.found(&["--since=main"]), NOTHING);
    project.run(&["check", "--write-baseline=old.jsonl"]).exits(0);
    assert_eq!(project.read("old.jsonl").matches("caf\u{fffd}.cu").count(), 3);
    assert_eq!(project.found(&["--baseline=old.jsonl"]), NOTHING);

    assert!(project.command(&["check", "--fix"]).arg(names[1]).output().unwrap().status.success());
    assert_eq!(are_fixed(), [false, true, false]);
    project.run(&["check", "--fix", "--diff", "--output=fix.patch"]).exits(1);
    project.git(&["apply", "fix.patch"]);
    assert_eq!(are_fixed(), [true; 3]);
}

#[test]
fn an_added_line_ends_as_its_neighbours_do() {
    let source = "void a(void** p, int n) {
  if (cudaMallocAsync(p, n, 0) != cudaSuccess) {
    cudaMalloc(p, n);
  }
  k<<<1,1>>>();
  if (cudaGetLastError()) abort();
}
";
    let plain = holding(source.as_bytes());
    plain.run(&["check", "--fix"]).exits(0);
    let fixed = plain.read("a.cu");
    assert!(fixed.lines().count() > source.lines().count());
    for ending in ["\r\n", "\r"] {
        let [old, new] = [source, &fixed].map(|text| text.replace('\n', ending));
        assert_fixes(&holding(old.as_bytes()), new.as_bytes());
        let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert_fixes(&holding(&wide(&old)), &wide(&new));

        let project = Project::in_git(&[("a.cu", &old)]);
        project.run(&["check", "--fix", "--diff", "--output=fix.patch"]).exits(1);
        project.git(&["apply", "fix.patch"]);
        assert_eq!(project.read("a.cu"), new);
    }
}
