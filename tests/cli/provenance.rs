//! Leaks in headers that a project only carries along wait for `--pedantic`.

use crate::support::Project;

const LEAK: &str = "inline void work() {\n  void* block;\n  cudaMalloc(&block, 64);\n}\n";

/// A project of eight signed source files, the first of which includes these headers.
fn project(included: &[&str]) -> Project {
    let project = Project::new(&[]);
    for number in 0..8 {
        let headers = included.iter().filter(|_| number == 0);
        let includes = String::from_iter(headers.map(|path| format!("#include \"../{path}\"\n")));
        project.write(&format!("src/part{number}.cu"), format!("// Copyright 2024 Acme\n{includes}"));
    }
    project
}

fn is_shown(project: &Project) -> bool {
    assert_eq!(project.found(&["--pedantic"]).len(), 1);
    !project.found(&[]).is_empty()
}

#[test]
fn a_header_under_a_strangers_copyright_waits() {
    let project = project(&["lib/work.h"]);
    project.write("lib/work.h", format!("// Copyright (c) 2019 The Other Group\n{LEAK}"));
    assert!(!is_shown(&project));
    project.run(&["why", "lib/work.h:4"]).prints("another project's");

    project.write("lib/work.h", format!("// Copyright (c) 2019 The Other Group\n// Copyright 2024 ACME\n{LEAK}"));
    assert!(is_shown(&project));
}

#[test]
fn a_misuse_is_shown_whoever_wrote_it() {
    let project = project(&["lib/work.h"]);
    let twice = LEAK.replace('}', "  cudaFree(block);\n  cudaFree(block);\n}");
    project.write("lib/work.h", format!("// Copyright 2019 Other\n{twice}"));
    assert!(is_shown(&project));
}

#[test]
fn in_an_unsigned_project_a_short_header_waits_only_if_its_folder_is_unused() {
    let project = project(&[]);
    (0..8).for_each(|number| project.write(&format!("src/part{number}.cu"), "#include \"../lib/near.h\"\n"));
    project.write("lib/work.h", format!("// Copyright 2019 Other\n{LEAK}"));
    project.write("lib/all.h", "#include \"work.h\"\n");
    assert!(!is_shown(&project));

    project.write("lib/near.h", "");
    assert!(is_shown(&project));
}

#[test]
fn the_projects_own_header_waits_until_something_includes_it() {
    let project = project(&[]);
    project.write("lib/work.h", format!("// Copyright 2024 Acme\n{LEAK}"));
    assert!(!is_shown(&project));

    project.write("lib/all.h", "#include \"work.h\"\n");
    assert!(is_shown(&project));
}

#[test]
fn a_library_of_headers_is_judged_in_full() {
    assert!(is_shown(&Project::new(&[("lib/work.h", &format!("// Copyright 2019 Other\n{LEAK}"))])));
}
