// What every Rust harness of `gpulint verify` shares. A harness also runs by itself, with nothing counted.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

unsafe extern "C" {
    fn dlopen(name: *const u8, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const u8) -> *mut c_void;
    static __data_start: u8;
    static _end: u8;
}

/// Calls a function of integers and pointers by name, if the library has it.
fn invoke(library: *mut c_void, name: &str, words: [usize; 3]) -> Option<i32> {
    let symbol = unsafe { dlsym(library, format!("{name}\0").as_ptr()) };
    let function: Option<extern "C" fn(usize, usize, usize) -> i32> = unsafe { std::mem::transmute(symbol) };
    function.map(|function| function(words[0], words[1], words[2]))
}

fn tracer(name: &str, words: [usize; 3]) {
    invoke(std::ptr::null_mut(), name, words);
}

fn driver(name: &str, words: [usize; 3]) -> bool {
    const NOW: i32 = 2;
    invoke(unsafe { dlopen("libcuda.so.1\0".as_ptr(), NOW) }, name, words) == Some(0)
}

fn made(name: &str, second: usize, third: usize) -> usize {
    let mut handle = 0usize;
    driver(name, [&mut handle as *mut usize as usize, second, third]);
    handle
}

pub fn start_cuda() {
    if !driver("cuInit", [0; 3]) || !driver("cuCtxSetCurrent", [made("cuDevicePrimaryCtxRetain", 0, 0), 0, 0]) {
        eprintln!("\ngpulint unavailable: CUDA did not start");
        std::process::exit(3);
    }
}

/// Managed, so that it serves as host or device memory.
pub fn raw_buffer() -> usize {
    made("cuMemAllocManaged", 1 << 20, 1)
}

pub fn raw_stream() -> usize {
    made("cuStreamCreate", 0, 0)
}

pub fn raw_event() -> usize {
    made("cuEventCreate", 0, 0)
}

pub fn variant() -> usize {
    std::env::var("GPULINT_VARIANT").ok().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// What this trial chose for an argument.
pub fn input(name: &str, usual: i64) -> i64 {
    let choices = std::env::var("GPULINT_CHOICES").unwrap_or_default();
    choices.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')?.parse().ok()).unwrap_or(usual)
}

fn threads() -> usize {
    // A thread that the code starts takes the name of its parent, unless it is given one.
    let name = |task: &std::path::Path| std::fs::read(task.join("comm")).ok();
    let own = name("/proc/thread-self".as_ref());
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    tasks.filter(|task| name(&task.path()) == own).count()
}

/// Lets queued work and threads release what they were given. Says how many threads have still not ended.
fn settle(before: usize) -> usize {
    driver("cuCtxSynchronize", [0; 3]);
    let started = std::time::Instant::now();
    while threads() > before && started.elapsed().as_secs() < 2 {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    threads().saturating_sub(before)
}

/// Forced failures strike only while this is on.
pub fn arm(on: bool) {
    tracer("gpulint_arm", [on as usize, 0, 0]);
}

/// Keeps a result, as a caller would.
pub fn keep<T>(value: T) {
    std::mem::forget(Box::new(value));
}

/// Lists the live heap blocks. A handle that is in none of them, nor in a static, is lost.
struct Heap;

const MAX_BLOCKS: usize = 1 << 16;
static BLOCKS: Mutex<(usize, [(usize, usize); MAX_BLOCKS])> = Mutex::new((0, [(0, 0); MAX_BLOCKS]));
static FULL: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static HEAP: Heap = Heap;

unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { System.alloc_zeroed(layout) };
        let (count, blocks) = &mut *BLOCKS.lock().unwrap();
        if *count == MAX_BLOCKS {
            FULL.store(true, Ordering::Relaxed);
        } else if !block.is_null() && layout.align() >= 8 {
            blocks[*count] = (block as usize, layout.size());
            *count += 1;
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (count, blocks) = &mut *BLOCKS.lock().unwrap();
        if let Some(at) = blocks[..*count].iter().rposition(|&(start, _)| start == block as usize) {
            *count -= 1;
            blocks[at] = blocks[*count];
        }
        unsafe { System.dealloc(block, layout) }
    }
}

fn reachable() -> Vec<usize> {
    const ROOM: usize = 1 << 22;
    // Nothing may be allocated under the lock.
    let mut words: Vec<usize> = Vec::with_capacity(ROOM);
    let (count, blocks) = &*BLOCKS.lock().unwrap();
    let (start, end) = (&raw const __data_start as usize, &raw const _end as usize);
    let own = words.as_ptr() as usize;
    for &(start, size) in blocks[..*count].iter().chain(&[(start, end - start)]).filter(|block| block.0 != own) {
        for at in (start..start + size / 8 * 8).step_by(8) {
            match unsafe { (at as *const usize).read_volatile() } {
                0 => {}
                word if words.len() < ROOM => words.push(word),
                _ => FULL.store(true, Ordering::Relaxed),
            }
        }
    }
    words
}

/// Runs one round, `count` more and `count` more, and counts the handles after each part.
pub fn repeat(round: fn(), count: usize, owned_once: bool) {
    let (count, mut before) = (input("#rounds", count as i64) as usize, 0);
    for number in 0..=2 * count {
        arm(false);
        if std::panic::catch_unwind(round).is_err() {
            eprintln!("\ngpulint threw: round {number}");
        }
        arm(false);
        if number == 0 {
            // The first round starts the driver's own threads, which never end.
            before = threads();
        } else if number % count == 0 {
            eprintln!("\ngpulint pending: {} {}", ["start", "half", "end"][number / count], settle(before));
        }
        let words = reachable();
        if FULL.load(Ordering::Relaxed) {
            eprintln!("\ngpulint stuck: the heap is too large to search for handles");
            return;
        }
        if owned_once {
            tracer("gpulint_keep", [words.as_ptr() as usize, words.len(), 0]);
        }
        if number % count == 0 {
            let label = ["start\0", "half\0", "end\0"][number / count];
            tracer("gpulint_census", [label.as_ptr() as usize, words.as_ptr() as usize, words.len()]);
        }
    }
    eprintln!("\ngpulint finished: yes");
}
