//! Files, paths and outputs as they come in real life.

use crate::support::{LEAK, NOTHING, Project, list, text};

/// The same text as different editors save it. None moves a line or a column.
pub(crate) fn saved_forms(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let crlf = text.replace('\n', "\r\n");
    let commented = |comment: &[u8]| {
        let (first, rest) = text.split_once('\n').unwrap();
        let opener = if first.ends_with([']', '}', ':']) { " # " } else { " // " };
        [first.as_bytes(), opener.as_bytes(), comment, b"\n", rest.as_bytes()].concat()
    };
    vec![
        ("CRLF", crlf.clone().into()),
        ("lone CR", text.replace('\n', "\r").into()),
        ("UTF-8 with a mark", format!("\u{feff}{text}").into()),
        ("UTF-16LE", format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("UTF-16LE with no mark", text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("Latin-1", commented(b"d\xe9j\xe0 lib\xe9r\xe9")),
        // The last byte is a backslash.
        ("GBK", commented(b"\xb4\xb4\xbd\xa8\xd2\xbb\xb8\xf6\xc1\xf7\xb5\xc4\xba\xaf\xca\xfd\xd5\x5c")),
        ("no final newline", text.trim_end().into()),
    ]
}

const PYTHON_LEAK: &str = "def work():
    from cuda.bindings import runtime
    error, stream = runtime.cudaStreamCreate()
    runtime.cudaStreamSynchronize(stream)
";

const RUST_LEAK: &str = "unsafe fn work() {
    let mut stream = std::ptr::null_mut();
    cuStreamCreate(&mut stream, 0);
    cuStreamSynchronize(stream);
}
";

#[test]
fn every_saved_form_gives_the_same_report() {
    let sources = [("a.cu", LEAK), ("a.py", PYTHON_LEAK), ("a.rs", RUST_LEAK)];
    let project = Project::new(&sources);
    let expected = project.report(&[]);
    assert_eq!(list(&expected["findings"]).len(), sources.len());
    let forms = sources.map(|(_, text)| saved_forms(text));
    for (index, (form, _)) in forms[0].iter().enumerate() {
        sources.iter().zip(&forms).for_each(|((name, _), forms)| project.write(name, &forms[index].1));
        assert_eq!(project.report(&[]), expected, "{form}");
    }
}

#[test]
fn tabs_and_continued_lines_keep_the_place() {
    let continued =
        "#define MAKE(s) \\\n\tcudaStreamCreate(&s)\nvoid work() {\n\tcudaStream_t \\\nstream;\n\tMAKE(stream);\n}\n";
    let python = PYTHON_LEAK.replace("    ", "\t").replace("= runtime", "= \\\n\t\truntime");
    for ending in ["\n", "\r\n", "\r"] {
        let project =
            Project::new(&[("a.cu", &continued.replace('\n', ending)), ("a.py", &python.replace('\n', ending))]);
        let report = project.report(&[]);
        let places: Vec<_> =
            list(&report["findings"]).iter().map(|at| format!("{}:{}", at["line"], at["column"])).collect();
        assert_eq!(places, ["6:2", "4:3"], "{ending:?}");
    }
}

#[test]
fn models_may_come_from_windows() {
    let project = Project::new(&[("gpulint.toml", "models = ['m.toml']"), ("a.c", "void f() { void *s; make(&s); }")]);
    for (form, model) in saved_forms("[[resource]]\nname = 'slab'\nacquire.make = 'out0'\nrelease.unmake = 'arg0'\n") {
        project.write("m.toml", model);
        assert_eq!(project.found(&[]), ["a.c:1 unreleased-handle"], "{form}");
    }
}

#[test]
fn settings_and_baselines_may_come_from_windows() {
    let project = Project::new(&[("a.cu", LEAK)]);
    project.run(&["check", "--write-baseline=old.jsonl"]).exits(0);
    let settings = saved_forms("ignore = []\nbaseline = 'old.jsonl'\n");
    for ((form, settings), (_, baseline)) in settings.into_iter().zip(saved_forms(&project.read("old.jsonl"))) {
        project.write("gpulint.toml", settings);
        // JSON has no comments.
        if !matches!(form, "Latin-1" | "GBK") {
            project.write("old.jsonl", baseline);
        }
        assert_eq!(project.found(&[]), NOTHING, "{form}");
    }
}

#[test]
fn columns_count_characters() {
    let project = Project::new(&[("a.cu", &LEAK.replace("  cudaStreamCreate", "\t/*é😀*/cudaStreamCreate"))]);
    assert_eq!(project.report(&[])["findings"][0]["column"], 8);
}

#[test]
fn odd_names_are_ordinary() {
    for name in ["a b/déjà vu.cu", "-dash.cu", "UPPER.CU", "x.C", "[a]{b}.hip"] {
        let (project, expected) = (Project::new(&[(name, LEAK)]), [format!("{name}:3 unreleased-handle")]);
        assert_eq!(project.found(&[]), expected);
        assert_eq!(project.found(&["--", name]), expected);
    }
}

#[track_caller]
fn assert_skips(project: &Project, expected: &[(&str, &str)]) {
    project.write("real.cu", LEAK);
    let report = project.run(&["check", "--format=json"]).exits(1).json();
    assert_eq!(list(&report["findings"]).len(), 1, "{report:#}");
    assert_eq!(list(&report["skipped"]).len(), expected.len(), "{report:#}");
    for (skipped, (path, reason)) in list(&report["skipped"]).iter().zip(expected) {
        assert!(skipped["path"] == *path && text(&skipped["reason"]).contains(reason), "{skipped}");
    }
}

#[test]
fn a_walk_that_is_cut_short_blames_nothing() {
    let each = |line: &str| (0..1500).map(|n| line.replace('#', &n.to_string())).collect::<String>();
    let (made, freed) = (each("void *p#; if (cudaMalloc(&p#, 4) || stop) abort();\n"), each("cudaFree(p#);\n"));
    let project = Project::new(&[("a.cu", &format!("int main(int stop) {{\n{made}{freed}}}\n"))]);
    assert_eq!(project.found(&["--pedantic"]), Vec::<String>::new());
}

#[test]
fn a_long_switch_neither_hides_a_leak_nor_makes_one() {
    let cases: String = (0..1000).map(|n| format!("case {n}: work(s, {n}); break;\n")).collect();
    let function = |name: &str, end: &str| {
        format!("void {name}(int a) {{ cudaStream_t s; cudaStreamCreate(&s); switch (a) {{\n{cases}}} {end} }}\n")
    };
    let project =
        Project::new(&[("a.cu", &function("leaks", "")), ("b.cu", &function("tidy", "cudaStreamDestroy(s);"))]);
    let report = project.report(&["--pedantic"]);
    assert_eq!(list(&report["findings"]).iter().map(|found| text(&found["path"])).collect::<Vec<_>>(), ["a.cu"]);
}

#[test]
fn a_store_under_layers_of_repeated_calls_ends_at_a_bound() {
    let layer = |n: u32| format!("void keep{n}(cudaStream_t s) {{ {} }}\n", format!("keep{}(s);", n - 1).repeat(100));
    let owner = "thread_local cudaStream_t kept;\nvoid keep0(cudaStream_t s) { kept = s; }\n";
    let user = "void f() { cudaStream_t s; cudaStreamCreate(&s); keep4(s); }\n";
    let project = Project::new(&[("a.cu", &format!("{owner}{}{user}", (1..5).map(layer).collect::<String>()))]);
    assert_eq!(project.found(&["--pedantic"]), Vec::<String>::new());
    assert_eq!(project.report(&[])["coverage"]["unknown"], 1);
}

#[test]
fn a_path_with_too_much_to_remember_blames_nothing() {
    let each = |line: &str| (0..300).map(|n| line.replace('#', &n.to_string())).collect::<String>();
    let (before, after) = (each("if (v#) abort();\n"), each("if (v#) work();\n"));
    let middle = "cudaStream_t s; if (own) cudaStreamCreate(&s); use(s); if (own) cudaStreamDestroy(s);";
    let project = Project::new(&[("a.cu", &format!("void f(bool own) {{\n{before}{middle}\n{after}}}\n"))]);
    assert_eq!(project.found(&["--pedantic"]), Vec::<String>::new());
}

#[test]
fn a_suppression_may_follow_any_letter() {
    let project = Project::new(&[(
        "a.cu",
        "void f() { cudaStream_t s;\ncudaStreamCreate(&s); // 注gpulint: allow(unreleased-handle) kept\n}",
    )]);
    assert_eq!(project.found(&[]), Vec::<String>::new());
}

#[test]
fn what_cannot_be_checked_is_named_and_changes_no_status() {
    let project = Project::new(&[
        ("calls.go", "func f() { C.cudaStreamCreate(&s) }\n"),
        ("plain.go", "func f() { C.free(C.malloc(1)) }\n"),
        ("empty.cu", ""),
        ("notes.txt", ""),
    ]);
    project.write("big.h", "0,".repeat(10 << 20));
    project.write("junk.cpp", (0..=255).cycle().take(4096).collect::<Vec<u8>>());
    assert_skips(&project, &[("big.h", "10 MiB"), ("calls.go", "Go"), ("junk.cpp", "binary")]);
    project.run(&["check", "big.h", "notes.txt"]).exits(0).says("skipped big.h").says("skipped notes.txt");
}

#[cfg(unix)]
mod unix {
    use std::ffi::OsStr;
    use std::fs::{self, File};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::process::Command;
    use std::thread;

    use super::assert_skips;
    use crate::support::{Done, LEAK, Project};

    #[test]
    fn links_and_pipes_stop_nothing() {
        let project = Project::new(&[]);
        for (target, link) in [(".", "loop"), ("real.cu", "twin.cu"), ("self.cu", "self.cu"), ("absent", "gone.cu")] {
            symlink(target, project.path(link)).unwrap();
        }
        assert!(Command::new("mkfifo").arg(project.path("pipe.cu")).status().unwrap().success());
        let expected =
            [("gone.cu", "cannot be read"), ("pipe.cu", "not a regular file"), ("self.cu", "cannot be read")];
        assert_skips(&project, &expected);
        project.run(&["check", "pipe.cu"]).exits(0).says("not a regular file");
    }

    #[test]
    fn files_may_vanish_or_shrink_during_a_run() {
        let project = Project::new(&[("a.cu", LEAK)]);
        let filler = "void f() { cudaFree(p); }\n".repeat(500);
        thread::scope(|scope| {
            let checks =
                scope.spawn(|| (0..8).for_each(|_| assert_eq!(project.found(&[]), ["a.cu:3 unreleased-handle"])));
            while !checks.is_finished() {
                for text in [filler.as_str(), ""] {
                    (0..8).for_each(|number| project.write(&format!("build/{number}/b.cu"), text));
                }
                fs::remove_dir_all(project.path("build")).unwrap();
            }
        });
    }

    #[test]
    fn unreadable_files_and_folders_are_named() {
        let project = Project::new(&[("locked.cu", ""), ("shut/a.cu", "")]);
        let set_modes = |mode| {
            for name in ["locked.cu", "shut"] {
                fs::set_permissions(project.path(name), PermissionsExt::from_mode(mode)).unwrap();
            }
        };
        set_modes(0o000);
        if File::open(project.path("locked.cu")).is_ok() {
            return eprintln!("skipped: this user can read everything");
        }
        assert_skips(&project, &[("locked.cu", "denied"), ("shut", "denied")]);
        set_modes(0o700);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_name_need_not_be_utf8() {
        let project = Project::new(&[]);
        fs::write(project.path("").join(OsStr::from_bytes(b"caf\xe9.cu")), LEAK).unwrap();
        assert_eq!(project.found(&[]), ["caf\u{fffd}.cu:3 unreleased-handle"]);
    }

    #[test]
    fn control_characters_never_reach_the_terminal() {
        let controls = ['\x1b', '\x07', '\u{9b}', '\u{202e}'];
        let odd = String::from_iter(controls);
        let source = LEAK.replace("&stream);", &format!("&stream); // gpulint: allow({odd})"));
        let project = Project::new(&[(&format!("{odd}.cu"), &source), (&format!("{odd}.h"), "\0\x01\x02")]);
        for format in ["text", "concise", "json", "sarif", "github", "gitlab"] {
            let done = project.run(&["check", "--format", format]).exits(1);
            assert!(!done.stdout.contains(controls) && !done.stderr.contains(controls), "{done:?}");
        }
    }

    #[test]
    fn a_closed_pipe_keeps_the_status() {
        let project = Project::new(&[("a.cu", LEAK)]);
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = project.command(&["check"]);
        assert_eq!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code(), Some(1));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_full_disk_is_an_error() {
        let project = Project::new(&[("a.cu", LEAK)]);
        let full = File::options().write(true).open("/dev/full").unwrap();
        Done::from(project.command(&["check"]).stdout(full).output().unwrap()).exits(2).says("No space left");
        for flag in ["--output", "--write-baseline"] {
            project.run(&["check", flag, "/dev/full"]).exits(2).says("No space left");
        }
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_litter() {
        let project = Project::new(&[("a.cu", LEAK), ("report.txt", "old")]);
        let mut shell = Command::new("sh");
        shell.args(["-c", "trap '' XFSZ; ulimit -f 0; exec \"$0\" check -o report.txt", env!("CARGO_BIN_EXE_gpulint")]);
        Done::from(shell.current_dir(project.path("")).output().unwrap()).exits(2).says("cannot write report.txt");
        assert_eq!(project.read("report.txt"), "old");
        assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 3);
    }
}

#[test]
fn a_tracked_file_is_read_though_it_matches_a_gitignore() {
    let project = Project::in_git(&[("gpulint.toml", "exclude = ['build_excluded.cu']\n")]);
    for name in ["build_tree.cu", "build/kept.cu", "build_excluded.cu", "build_gone.cu", "node_modules/a.cu"] {
        project.write(name, LEAK);
    }
    project.commit();
    std::fs::remove_file(project.path("build_gone.cu")).unwrap();
    for inner in ["inner", "build_module"] {
        project.write(&format!("{inner}/made.cu"), LEAK);
        project.git(&["init", inner]);
        project.git(&["-C", inner, "add", "made.cu"]);
        project.git(&["-C", inner, "commit", "--message=first"]);
        project.write(&format!("{inner}/.gitignore"), "made*\n");
    }
    project.git(&["add", "build_module"]);
    project.write(".gitignore", "build*\n");
    project.write("build/untracked.cu", LEAK);
    project.git(&["config", "core.fsmonitor", "touch monitored"]);

    let read = ["build/kept.cu", "build_module/made.cu", "build_tree.cu", "inner/made.cu"];
    assert_eq!(project.found(&[]), read.map(|name| format!("{name}:3 unreleased-handle")));
    assert!(project.report(&[])["skipped"].as_array().unwrap().is_empty());
    assert!(!project.path("monitored").exists());
    let without_git = project.command(&["check"]).env("PATH", project.path("absent")).output().unwrap();
    assert!(without_git.status.success());
}
