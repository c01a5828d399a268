//! Each bad twin of `fixtures/cases` is confirmed, and the same call in its good twin is not reproduced.

use std::fs;
use std::path::Path;

use libtest_mimic::Trial;

use crate::backends::trial;
use crate::support::{Project, shown};

/// The group, the twin, code on the good twin's line to test, and whether it can be sliced.
#[rustfmt::skip]
const TWINS: &[(&str, &str, &str, bool)] = &[
    ("cuda", "copied-stream.cpp", "class Stream", false),
    ("cuda", "cublas-unique-ptr.cpp", "cublasCreate", false),
    ("cuda", "destroyed-stream.cpp", "cudaStreamSynchronize", true),
    ("cuda", "event-in-loop.cpp", "cudaEventCreate", true),
    ("cuda", "factory.cpp", "= shared_stream()", true),
    ("cuda", "field-and-destructor.cpp", "cudaEventCreate", true),
    ("cuda", "freed-twice.cpp", "cudaFree", true),
    ("cuda", "goto-cleanup.c", "cudaEventCreate", true),
    ("cuda", "host-pool-sized-by-device.cpp", "cudaMallocHost", false),
    ("cuda", "per-thread-streams.cpp", "thread_local Borrowed", false),
    ("cuda", "pinned-freed-as-device.cpp", "cudaFreeHost", true),
    ("cuda", "pool-fallback.cu", "cudaMallocAsync", true),
    ("cuda", "split-class", "device_array(edges_", true),
    ("cuda", "static-workspace.cpp", "static Workspace *w", false),
    ("cuda", "stream-array.cpp", "cudaStreamCreate", true),
    ("cuda", "stream-dies-with-thread.cpp", "thread_local", false),
    ("cuda", "stream-per-call.cu", "cudaStreamCreate", true),
    ("cuda", "throwing-check.cpp", "cudaMalloc", true),
    ("cuda-python", "cuda-bindings.py", "cudaStreamCreate", false),
    ("cudarc", "question-mark.rs", "cuStreamCreate", false),
    ("dpctl", "map-keyed-by-queue.py", ".append(host_task)", false),
    ("dpctl", "queue-per-test", "SyclQueue()", false),
    ("ocl", "parallel-tests.rs", "Device::first", false),
    ("opencl", "opencl-event.c", "NULL, &done)", true),
    ("opencl", "workers-enumerate.cpp", "clGetDeviceIDs", false),
    ("ucx", "dropped-message.c", "0, 0, 1, &info", false),
    ("ucx", "ucx-request.c", "ucp_tag_send_nbx", true),
];

/// A twin's files, by their paths in its project.
fn files(twin: &str, side: &str) -> Vec<(String, String)> {
    let name =
        twin.split_once('.').map_or_else(|| format!("{twin}.{side}"), |(stem, end)| format!("{stem}.{side}.{end}"));
    let case = Path::new("fixtures/cases").join(name);
    let entries = walkdir::WalkDir::new(&case).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let file = |entry: walkdir::DirEntry| {
        let inside = entry.path().strip_prefix(&case).unwrap().to_str().unwrap();
        (if inside.is_empty() { twin } else { inside }.to_owned(), fs::read_to_string(entry.path()).unwrap())
    };
    entries.map(file).collect()
}

fn project(files: &[(String, String)]) -> Project {
    Project::new(&files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect::<Vec<_>>())
}

fn check(twin: &str, code: &str, mode: &str) {
    let finding = project(&files(twin, "bad")).expect(shown(mode), &["--mode", mode]);
    assert_eq!(finding["evidence"]["mode"], mode);

    let good = files(twin, "good");
    let (project, (path, _)) = (project(&good), good.iter().find(|(_, text)| text.contains(code)).unwrap());
    let arguments = ["--mode", mode, "--at", &project.line(path, code), "--rule", finding["rule"].as_str().unwrap()];
    // Known limits of a slice: a guard object, a range-for over known elements, and a getter of a static.
    let beyond = ["throwing-check.cpp", "stream-array.cpp", "factory.cpp"].contains(&twin);
    let verdict = if beyond && mode == "slice" { "inconclusive" } else { "not-reproduced" };
    project.expect(verdict, &arguments);
}

pub(crate) fn trials(group: &str) -> Vec<Trial> {
    let mut trials = Vec::new();
    for &(_, twin, code, slices) in TWINS.iter().filter(|(own, ..)| *own == group) {
        for mode in ["function", "slice"].into_iter().take(1 + usize::from(slices)) {
            trials.push(trial(format!("{group}::twin::{twin}::{mode}"), move || check(twin, code, mode)));
        }
    }
    trials
}
