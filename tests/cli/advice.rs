//! What a finding says about the exit and the cure.

use crate::support::{Project, list, text};

/// One key of each default finding in a file.
fn said(name: &str, source: &str, key: &str) -> Vec<String> {
    let report = Project::new(&[(name, source)]).report(&[]);
    list(&report["findings"]).iter().map(|finding| text(&finding[key]).to_owned()).collect()
}

#[test]
fn the_cure_is_the_release_that_other_paths_use() {
    let source =
        "void f(cudaStream_t s, int n) { void* p; cudaMallocAsync(&p, n, s); if (n > 8) return; cudaFreeAsync(p, s); }";
    assert!(said("a.cu", source, "help")[0].starts_with("call `cudaFreeAsync`"));
}

#[test]
fn what_a_wrapper_gave_goes_back_to_its_twin() {
    let source = "void* take(int n) { void* p; cudaMalloc(&p, n); return p; }\n\
                  void give(void* p) { cudaFree(p); }\n\
                  void f(int n) { void* p = take(n); }";
    assert!(said("a.cu", source, "help")[0].starts_with("call `give`"));
}

#[test]
fn c_is_not_told_to_use_a_smart_pointer() {
    let source = "void f(int n) { void* p; cudaMalloc(&p, n); if (n > 8) return; cudaFree(p); }";
    assert!(said("a.c", source, "help")[0].ends_with("leave through one clean-up label"));
    assert!(said("a.cpp", source, "help")[0].contains("std::unique_ptr"));
}

#[test]
fn running_out_of_memory_is_likelier_than_failing_to_make_an_event() {
    let source = "int f(void** out, cudaEvent_t* done, size_t n) {\n\
                  cudaStream_t s; if (cudaStreamCreate(&s)) return 1;\n\
                  if (cudaEventCreate(done)) return 2;\n\
                  if (cudaMalloc(out, n)) { cudaEventDestroy(*done); return 3; }\n\
                  cudaStreamDestroy(s); return 0; }";
    assert!(said("a.cu", source, "message").contains(&"stream `s` leaks when a later `cudaMalloc` fails".to_owned()));
}
