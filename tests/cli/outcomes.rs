//! That a handle is `released` or `owned` only where the code shows it. A false one would hide a leak.

use serde_json::Value;

use crate::support::{Project, list, text};

/// Each handle of the first file, as `outcome: reason`.
fn told(files: &[(&str, &str)]) -> Vec<String> {
    let done = Project::new(files).run(&["handles", "--format=json", files[0].0]).exits(0);
    let brief = |it: &Value| format!("{}: {}", text(&it["outcome"]), text(&it["reason"]));
    list(&done.json()["handles"]).iter().map(brief).collect()
}

#[track_caller]
fn assert_told(files: &[(&str, &str)], outcome: &str, part: &str) {
    let told = told(files);
    assert!(told.len() == 1 && told[0].starts_with(outcome) && told[0].contains(part), "{told:?}");
}

/// It is unknown, or has a finding.
#[track_caller]
fn assert_unsettled(source: &str) {
    let told = told(&[("a.cu", source)]);
    let is_open = |outcome: &&str| told[0].starts_with(outcome);
    assert!(told.len() == 1 && ["unknown", "reported", "pedantic"].iter().any(is_open), "{told:?}");
}

#[test]
fn a_release_of_another_kind_makes_no_owner() {
    let source = "struct Slot { void *object; };
        void fill(Slot *slot) { cudaEvent_t e; cudaEventCreate(&e); slot->object = e; }
        void drop_stream(Slot *slot) { cudaStreamDestroy((cudaStream_t)slot->object); }\n";
    assert_told(&[("a.cu", source)], "unknown", "`cudaStreamDestroy`, which releases another kind");
    let both = format!("{source}void drop_event(Slot *slot) {{ cudaEventDestroy((cudaEvent_t)slot->object); }}");
    assert_told(&[("a.cu", &both)], "owned", "`drop_event` releases it with `cudaEventDestroy`");
}

#[test]
fn a_helper_is_told_by_the_release_that_fits() {
    for (first, second) in [("free(p)", "cudaFreeHost(p)"), ("cudaFreeHost(p)", "free(p)")] {
        let helper = format!("extern int mode;\nvoid give_back(void *p) {{ if (mode) {first}; else {second}; }}\n");
        let local = format!("{helper}void f() {{ void *p; cudaMallocHost(&p, 8); give_back(p); }}");
        assert_told(&[("a.cu", &local)], "released", "`give_back` releases it with `cudaFreeHost`");
        let field = format!(
            "{helper}struct Box {{ void *p; }};
             void fill(Box *box) {{ cudaMallocHost(&box->p, 8); }}
             void empty(Box *box) {{ give_back(box->p); }}"
        );
        assert_told(&[("a.cu", &field)], "owned", "`empty` releases it with `cudaFreeHost`");
    }
}

#[test]
fn a_namesake_in_another_file_makes_no_owner() {
    let fill = ("a.cu", "void fill(Frame *frame) { cudaMalloc(&frame->data, 8); }");
    let other = ("b.cu", "void drop(Texture *texture) { cudaFree(texture->data); }");
    assert_told(&[fill, other], "unknown", "`drop` releases a field of that name");
}

#[test]
fn a_table_of_live_blocks_leaves_the_duty_with_the_caller() {
    let source = "static std::map<void *, size_t> sizes;
        void *take(size_t n) { void *p; cudaMalloc(&p, n); sizes[p] = n; return p; }
        void flush() { for (auto &entry : sizes) cudaFree(entry.first); }";
    assert_told(&[("a.cu", source)], "returned", "`take` hands it to its caller");
}

#[test]
fn a_helper_that_releases_on_some_paths_settles_nothing() {
    let source = "extern int mode;\nvoid finish(cudaEvent_t e) { if (mode) cudaEventDestroy(e); }
        void f() { cudaEvent_t e; cudaEventCreate(&e); finish(e); }";
    assert_unsettled(source);
}

#[test]
fn a_release_by_name_alone_settles_nothing() {
    let source = "void f() { void *p; cudaMalloc(&p, 8); pool_free(p); }";
    assert_told(&[("a.cu", source)], "unknown", "only its name says that `pool_free` releases it");
}

#[test]
fn a_smart_pointer_owns_only_with_a_deleter_that_releases() {
    let source = "struct Deleter { void operator()(void *p) const { cudaFree(p); } };
        using Block = std::unique_ptr<void, Deleter>;
        Block make() { void *p; cudaMalloc(&p, 8); return Block(p); }";
    assert_told(&[("a.cu", source)], "owned", "releases it with `cudaFree`");
    assert_unsettled(&source.replace("cudaFree(p);", ""));
}

#[test]
fn a_green_context_does_not_end_with_another_context() {
    let source = "void f(CUcontext context, CUdevResourceDesc desc) {
        CUgreenCtx green; cuGreenCtxCreate(&green, desc, 0, 0); cuCtxDestroy(context); }";
    assert_told(&[("a.cu", source)], "reported", "unreleased-handle");
}

#[test]
fn another_allocators_release_makes_no_owner() {
    for (acquire, release) in [("cudaMalloc", "cudaFreeHost"), ("hipMalloc", "cudaFree")] {
        let source = format!(
            "struct Box {{ void *p; }};
             void fill(Box *box) {{ {acquire}(&box->p, 8); }}
             void empty(Box *box) {{ {release}(box->p); }}"
        );
        assert_unsettled(&source);
    }
}

#[test]
fn each_branch_that_acquires_has_their_one_finding() {
    let source = "void f(bool shared) { void *p; if (shared) cudaMallocManaged(&p, 8); else cudaMalloc(&p, 8); }";
    let told = told(&[("a.cu", source)]);
    assert!(told.len() == 2 && told.iter().all(|it| it.starts_with("reported")), "{told:?}");
}

#[test]
fn a_wrapper_that_is_told_not_to_own_is_no_owner() {
    let class = "struct Graph {
        explicit Graph(cudaGraph_t given) : graph(given), owning(false) {}
        Graph(const Graph &) = delete;
        ~Graph() { if (owning) cudaGraphDestroy(graph); }
        cudaGraph_t graph; bool owning; };";
    for wrap in ["Graph wrapper(g);", "kept = std::make_shared<Graph>(g);", "kept.reset(new Graph(g));"] {
        let source = format!(
            "{class} std::shared_ptr<Graph> kept; void f() {{ cudaGraph_t g; cudaGraphCreate(&g, 0); {wrap} }}"
        );
        assert_unsettled(&source);
        let owning = told(&[("a.cu", &source.replace("owning(false)", "owning(true)"))]);
        assert!(owning[0].starts_with("owned") || owning[0].starts_with("released"), "{wrap}: {owning:?}");
    }
}
