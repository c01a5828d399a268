//! `gpulint.toml` and `[tool.gpulint]`.

use crate::support::{Done, LEAK, MISMATCH, NOTHING, Project, SPLIT, leak_in};

#[test]
fn rules_are_chosen_and_flags_override() {
    let project = Project::new(&[("a.cu", LEAK), ("b.cu", MISMATCH)]);
    project.write("gpulint.toml", "ignore = ['unreleased-handle']\n[severity]\nmismatched-release = 'note'\n");
    assert_eq!(project.found(&[]), ["b.cu:4 mismatched-release"]);
    assert_eq!(project.report(&[])["findings"][0]["severity"], "note");
    assert_eq!(project.found(&["--select=unreleased-handle"]), ["a.cu:3 unreleased-handle"]);
    assert_eq!(project.found(&["--ignore=mismatched-release"]), NOTHING);
}

#[test]
fn pyproject_serves_when_there_is_no_gpulint_toml() {
    let project = Project::new(&[("a.cu", LEAK), ("b.cu", MISMATCH)]);
    project.write("pyproject.toml", "[project]\nname = 'x'\n[tool.gpulint]\nselect = ['mismatched-release']\n");
    assert_eq!(project.found(&[]), ["b.cu:4 mismatched-release"]);
    project.write("gpulint.toml", "select = ['unreleased-handle']\n");
    assert_eq!(project.found(&[]), ["a.cu:3 unreleased-handle"]);
}

#[test]
fn only_gpulints_part_of_pyproject_can_be_at_fault() {
    let project = Project::new(&[("pyproject.toml", "[project\n"), ("a.cu", LEAK)]);
    project.run(&["check"]).exits(1);
    project.write("pyproject.toml", "[project]\n\n[tool.gpulint]\nselekt = []\n");
    project.run(&["check"]).exits(2).says("pyproject.toml:4:1: unknown key `selekt`; did you mean `select`?");
}

#[test]
fn excluded_files_stay_out_even_when_named() {
    let project = Project::new(&[("gpulint.toml", "exclude = ['vendor/', '/top.cu', '*.gen.cu']\n")]);
    for (index, path) in ["lib/vendor/x/a.cu", "top.cu", "lib/top.cu", "lib/a.gen.cu"].iter().enumerate() {
        project.write(path, leak_in(&format!("f{index}")));
    }
    assert_eq!(project.found(&[]), ["lib/top.cu:3 unreleased-handle"]);
    assert_eq!(project.found(&["lib/vendor/x/a.cu", "top.cu"]), NOTHING);
}

#[test]
fn files_ignored_by_path_are_still_read() {
    let project = Project::new(&SPLIT);
    project.write("tests/a.cu", format!("{LEAK}{MISMATCH}"));
    project.write("gpulint.toml", "[per-path-ignores]\n'tests/**' = ['unreleased-handle']\n'drop.cpp' = ['all']\n");
    assert_eq!(project.found(&[]), ["make.cu:4 unreleased-field", "tests/a.cu:9 mismatched-release"]);
}

#[test]
fn defines_decide_conditions() {
    let project = Project::new(&[("a.cu", &format!("#if LEVEL < 2\n{LEAK}#endif\n"))]);
    project.write("gpulint.toml", "defines = ['LEVEL']\n");
    assert_eq!(project.found(&[]), ["a.cu:4 unreleased-handle"]);
    project.write("gpulint.toml", "defines = ['LEVEL=2']\n");
    assert_eq!(project.found(&[]), NOTHING);
}

#[test]
fn include_folders_choose_between_headers() {
    let source = LEAK.replace("cudaStreamSynchronize", "FINISH");
    let project = Project::new(&[
        ("a.cu", &format!("#include <finish.h>\n{source}")),
        ("keeps/finish.h", "#define FINISH(s) cudaStreamSynchronize(s)\n"),
        ("frees/finish.h", "#define FINISH(s) cudaStreamDestroy(s)\n"),
    ]);
    project.write("gpulint.toml", "include-folders = ['./keeps/']\n");
    assert_eq!(project.found(&[]), ["a.cu:4 unreleased-handle"]);
    project.write("gpulint.toml", "include-folders = ['frees']\n");
    assert_eq!(project.found(&[]), NOTHING);
}

#[test]
fn a_team_can_model_its_own_api() {
    let project = Project::new(&[("a.c", "void f(void) {\n  slab_t s;\n  slab_open(&s);\n}\n")]);
    assert_eq!(project.found(&[]), NOTHING);
    let model = "[[resource]]\nname = 'slab'\nacquire.slab_open = 'arg0'\nrelease.slab_close = 'arg0'\n";
    project.write("gpulint.toml", "models = ['tools/slab.toml']\n");
    project.write("tools/slab.toml", model);
    assert_eq!(project.found(&[]), ["a.c:3 unreleased-handle"]);
    project.write("tools/slab.toml", model.replace("release.", "relase."));
    project.run(&["check"]).exits(2).says("tools/slab.toml:4:1: unknown key `relase`; did you mean `release`?");
}

#[test]
fn the_models_in_force_are_listed() {
    let model = "libraries = ['Slabs']\n[[resource]]\nname = 'slab'\nacquire.slab_open = 'result'\nrelease.slab_close = 'arg0'\n";
    let project = Project::new(&[("slab.toml", model)]);
    let done = project.run(&["models"]).exits(0).prints("CUDA, MACA, MUSA (any language)\n  device memory, ");
    assert!(!done.prints("PyTorch (Python)").stdout.contains("slab"));
    project.write("gpulint.toml", "models = ['slab.toml']");
    project.run(&["models"]).exits(0).prints("slab.toml: Slabs (any language)\n  slab\n");
    project.write("slab.toml", "libraries = 1");
    project.run(&["models"]).exits(2).says("slab.toml:1:");
}

#[test]
fn a_port_is_advised_in_its_own_names() {
    let project = Project::new(&[("a.c", "void f(void) { musaStream_t s; musaStreamCreate(&s); }")]);
    project.run(&["check"]).exits(1).prints("call `musaStreamDestroy`");
}

#[test]
fn a_method_releases_through_a_pointer_too() {
    let code =
        "void f() {\n  Slab *s = slab_open();\n  s->shut();\n}\nvoid g() {\n  Slab *s = slab_open();\n  s->use();\n}\n";
    let model = "[[resource]]\nname = 'slab'\nacquire.slab_open = 'result'\nrelease.'.shut' = 'self'\n";
    let project = Project::new(&[("a.cpp", code), ("gpulint.toml", "models = ['slab.toml']"), ("slab.toml", model)]);
    assert_eq!(project.found(&[]), ["a.cpp:6 unreleased-handle"]);
}

#[test]
fn a_model_describes_queued_work() {
    let code = "void f(void* to, void* lane) {\n  int a = 1, b = 2;\n  pool_upload(to, &a, 4, 1, lane);\n  \
                pool_upload(to, &b, 4, POOL_ASYNC, lane);\n}\n";
    let model = "constants.POOL_ASYNC = 0\n[[work]]\ncalls = ['pool_upload']\non = 'arg4'\nreads = ['arg1']\n\
                 waits = 'stream'\nwaits-if = 'arg3'\n";
    let project = Project::new(&[("a.c", code), ("gpulint.toml", "models = ['pool.toml']"), ("pool.toml", model)]);
    assert_eq!(project.found(&[]), ["a.c:4 released-in-flight"]);
    project.write("pool.toml", model.replace("pool_upload", "pool_uplaod"));
    project.run(&["check"]).exits(0).says("`pool_uplaod` matches nothing");
    project.write("pool.toml", model.replace("arg4", "fifth"));
    project.run(&["check"]).exits(2).says("pool.toml:4:6: unknown position `fifth`");
}

#[test]
fn mistakes_have_a_place_and_the_nearest_name() {
    let project = Project::new(&[]);
    for (settings, complaint) in [
        ("\nexlude = []", ":2:1: unknown key `exlude`; did you mean `exclude`?"),
        ("include_folders = []", ":1:1: unknown key `include_folders`; did you mean `include-folders`?"),
        ("ignore = [\n  'unused-supression',\n]", ":2:3: unknown rule `unused-supression`; did you mean `unused-sup"),
        ("[severity]\nunused-suppression = 'warn'", ":2:22: unknown value `warn`; did you mean `warning`?"),
        ("[severity]\nunused = 'note'", ":2:1: unknown rule `unused`; did you mean `unused-suppression`?"),
        ("[per-path-ignores]\nx = ['unused']", ":2:6: unknown rule `unused`"),
        ("exclude = ['a[']", ":1:12: bad pattern `a[`"),
        ("defines = ['-DX']", ":1:12: `-DX` does not define a macro"),
        ("include-folders = ['../x']", ":1:20: `../x` is outside the project"),
        ("models = ['absent.toml']", ":1:11: cannot read absent.toml"),
        ("pedantic = 'yes'", ":1:12: invalid type"),
        ("\n\nselect = [", ":3:"),
    ] {
        project.write("gpulint.toml", settings);
        project.run(&["check"]).exits(2).says(&format!("gpulint.toml{complaint}"));
    }
}

#[test]
fn the_published_schema_is_current() {
    let published = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/gpulint.schema.json")).unwrap();
    let current = Project::new(&[]).run(&["debug", "schema"]).stdout;
    assert!(published == current, "run `cargo run -- debug schema > gpulint.schema.json`");
}

#[cfg(unix)]
#[test]
fn a_pipe_in_place_of_settings_stops_nothing() {
    for pipe in [".gitignore", "lib/.gitignore", "lib/deep/.gitignore", "gpulint.toml", "pyproject.toml"] {
        let project = Project::new(&[("a.cu", LEAK), ("lib/deep/b.cu", MISMATCH)]);
        assert!(std::process::Command::new("mkfifo").arg(project.path(pipe)).status().unwrap().success());
        assert_eq!(project.found(&[]), ["a.cu:3 unreleased-handle", "lib/deep/b.cu:4 mismatched-release"]);
        assert_eq!(project.found(&["lib/deep"]), ["lib/deep/b.cu:4 mismatched-release"]);
        assert_eq!(project.report(&[])["skipped"][0]["path"] == pipe, pipe.ends_with(".gitignore"));
    }
}

#[test]
fn a_backslash_separates_folders_unless_it_escapes() {
    let project = Project::new(&[]);
    for (index, path) in ["third/x/a.cu", "lib/[old].cu", "lib/o.cu", "tests/a.cu", "b.gen.cu"].iter().enumerate() {
        project.write(path, leak_in(&format!("f{index}")));
    }
    let settings = r"exclude = ['.\third\x', '\[old\].cu', '*\.gen\.cu']
                     per-path-ignores.'tests\a.cu' = ['all']";
    project.write("gpulint.toml", settings);
    assert_eq!(project.found(&[]), ["lib/o.cu:3 unreleased-handle"]);
    assert!(!project.run(&["check"]).stderr.contains("warning"));
    project.write("gpulint.toml", r"exclude = ['tests\*.cu']");
    project.run(&["check"]).exits(1).prints("tests/a.cu").says("write `/` between folders");
}

#[test]
fn a_named_file_of_settings_replaces_the_projects() {
    let project = Project::new(&[("a.cu", LEAK), ("b.cu", MISMATCH), ("gpulint.toml", "exclude = ['a.cu']")]);
    project.write("c.c", "void f(void) { slab_t s = slab_open(); }\n");
    project.write("ci/strict.toml", "exclude = ['/b.cu']\nmodels = ['slab.toml']\n");
    project.write("ci/slab.toml", "[[resource]]\nname = 'slab'\nacquire.slab_open = 'result'\nrelease.shut = 'arg0'\n");
    project.write("ci/pyproject.toml", "[tool.gpulint]\nselect = ['unreleased-handle']\n");
    assert_eq!(project.found(&["--config=ci/strict.toml"]), ["a.cu:3 unreleased-handle", "c.c:1 unreleased-handle"]);
    assert_eq!(project.found(&["--config=ci/pyproject.toml"]), ["a.cu:3 unreleased-handle"]);
    project.run(&["handles", "--config=ci/strict.toml", "--kind=slab"]).exits(0).prints("c.c:1");
    project.run(&["why", "--config=ci/strict.toml", "a.cu:3"]).exits(0).prints("[unreleased-handle]");
}

#[test]
fn a_named_file_of_settings_must_be_one_and_is_not_overwritten() {
    let project = Project::new(&[("ci/typo", "exlude = []"), ("ci/pyproject.toml", ""), ("ci/good", "")]);
    for (file, complaint) in [
        ("missing", "cannot read missing"),
        ("ci", "not a regular file"),
        ("ci/typo", "ci/typo:1:1: unknown key `exlude`"),
        ("ci/pyproject.toml", "has no [tool.gpulint] table"),
    ] {
        project.run(&["check", "--config", file]).exits(2).says(complaint);
    }
    project.run(&["check", "--config=ci/good", "--output=ci/good"]).exits(2).says("refusing");
}

#[test]
fn the_exclude_flag_adds_to_the_settings_and_spares_the_baseline() {
    let project = Project::new(&[("gpulint.toml", "exclude = ['a.cu']")]);
    ["a.cu", "b.cu", "lib/c.cu", "d.cu"].iter().for_each(|name| project.write(name, LEAK));
    assert_eq!(project.found(&["--exclude=b.*", "--exclude", "lib"]), ["d.cu:3 unreleased-handle"]);
    project.run(&["check", "--exclude=a["]).exits(2).says("--exclude: bad pattern `a[`");
    project.run(&["check", "--write-baseline=old.jsonl"]).says("Recorded 3");
    project.run(&["check", "--write-baseline=old.jsonl", "--exclude=lib"]).says("Recorded 3");
}

#[test]
fn the_exclude_flag_takes_a_path_as_a_shell_completes_it() {
    let project = Project::new(&[("src/gpu/old [1]/a.cu", LEAK), ("src/b.cu", "")]);
    let absolute = project.path("src/gpu");
    for path in ["gpu/old [1]", "./gpu/", "../src/gpu", "src/gpu", absolute.to_str().unwrap()] {
        let mut command = project.command(&["check", "--exclude", path]);
        Done::from(command.current_dir(project.path("src")).output().unwrap()).exits(0).says("Checked 1 file");
    }
}

#[test]
fn a_name_in_a_model_that_matches_nothing_draws_a_warning() {
    let model = "[[resource]]\nname = 'slab'\nacquire.slab_opne = 'result'\nrelease.slab_close = 'arg0'\n";
    let project = Project::new(&[("gpulint.toml", "models = ['slab.toml']"), ("slab.toml", model), ("b.py", "")]);
    project.write("a.c", "void f(void) { slab_t s = slab_open(); slab_close_v2(s); }\n");
    for command in ["check", "handles"] {
        let done = project.run(&[command]).exits(0).says("slab.toml:3:9: `slab_opne` matches nothing in the project");
        assert!(!done.stderr.contains("slab_close"), "{done:?}");
    }
    // Only the files of its language are read for a file that is named.
    assert!(!project.run(&["check", "b.py"]).exits(0).stderr.contains("matches nothing"));
}

#[test]
fn a_model_can_say_that_true_means_success() {
    let code = "void good(void) {\n  slab_t s;\n  if (!slab_open(&s)) return;\n  slab_close(s);\n}\n\
                void bad(int early) {\n  slab_t s;\n  if (!slab_open(&s)) return;\n  if (early) return;\n  slab_close(s);\n}\n";
    let resource = "[[resource]]\nname = 'slab'\nacquire.slab_open = 'out0'\nrelease.slab_close = 'arg0'\n";
    let project = Project::new(&[("a.c", code), ("gpulint.toml", "models = ['slab.toml']")]);
    for model in [format!("success = true\n{resource}"), format!("call.slab_open.success = true\n{resource}")] {
        project.write("slab.toml", model);
        assert_eq!(project.found(&["--pedantic"]), ["a.c:8 leak-on-early-exit"]);
    }
    project.write("slab.toml", format!("success = true\ncall.slab_open.success = false\n{resource}"));
    assert!(project.found(&["--pedantic"])[0].starts_with("a.c:3 "));
}
