//! Working on several findings at once.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Each running harness holds a context on the device.
const MAX_JOBS: usize = 8;

/// Works on the items in parallel, under a progress bar, and keeps their order.
pub(super) fn each<I: Sync, T: Send>(
    jobs: Option<NonZero<usize>>,
    items: &[I],
    doing: &'static str,
    work: impl Fn(usize, &I) -> T + Sync,
) -> Vec<T> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let jobs = jobs.map_or(cores.min(MAX_JOBS), NonZero::get).min(items.len());
    let style = ProgressStyle::with_template("{msg} [{bar:30}] {pos}/{len}, {elapsed}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    let bar = ProgressBar::new(items.len() as u64).with_style(style).with_message(doing);
    bar.enable_steady_tick(Duration::from_millis(250));
    let next = AtomicUsize::new(0);
    let worker = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = claimed.map_while(|index| Some((index, work(index, items.get(index)?))));
        done.inspect(|_| bar.inc(1)).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(crate::threads::STACK).spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..jobs).filter_map(spawn).collect();
        let mut results = worker();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    bar.finish_and_clear();
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
