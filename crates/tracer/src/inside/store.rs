//! This process's two files. See [`crate::tables`] for their layout.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use super::sys;
use crate::tables::{self, COUNTERS_AT, Counters, Header, JOURNAL_AT, JOURNAL_LEN, MAX_STACKS};

const STACKS_PER_GROWTH: usize = 128;

/// Read once, as the library loads, since a program may clear its environment.
pub(super) fn folder() -> Option<&'static Path> {
    static FOLDER: OnceLock<Option<PathBuf>> = OnceLock::new();
    FOLDER.get_or_init(|| std::env::var_os(tables::env::FOLDER).map(PathBuf::from)).as_deref()
}

/// Tells the parent that records were lost.
pub(super) fn give_up() {
    if let Some(folder) = folder() {
        let _ = std::fs::remove_file(folder.join(tables::INTACT));
    }
}

/// Files are opened for each use, because programs close descriptors that they do not know.
pub(super) struct Store {
    table: PathBuf,
    memory: *mut u8,
    stacks: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Store {}

impl Store {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        // `exec` keeps the process id, and ids are reused.
        let mut attempt = 0;
        let (table, file) = loop {
            let path = folder.join(format!("{}-{attempt}.table", std::process::id()));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                file => break (path, file?),
            }
        };
        reserve(&file, 0)?;
        let len = table_len(MAX_STACKS);
        // SAFETY: a fresh mapping of our own file, of which only the reserved part is ever touched.
        let memory =
            unsafe { sys::mmap(std::ptr::null_mut(), len, sys::PROT_READ_WRITE, sys::MAP_SHARED, file.as_raw_fd(), 0) };
        if memory as isize == -1 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { table, memory: memory.cast(), stacks: 0 })
    }

    pub(super) fn work(&self) -> &'static AtomicU64 {
        // SAFETY: the header is aligned and never unmapped, and this field is only used atomically.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.memory.cast::<Header>()).work) }
    }

    /// Raises the process's peaks to these totals.
    pub(super) fn raise_peaks(&mut self, handles: u64, bytes: [u64; 3]) {
        let header = self.memory.cast::<Header>();
        // SAFETY: `create` reserved the header, and these fields are used only here.
        let (peak_handles, peak_bytes) = unsafe { (&mut (*header).peak_handles, &mut (*header).peak_bytes) };
        *peak_handles = handles.max(*peak_handles);
        *peak_bytes = std::array::from_fn(|memory| bytes[memory].max(peak_bytes[memory]));
    }

    pub(super) fn stacks(&self) -> usize {
        self.stacks
    }

    /// Adds a stack, described by the fields of its log line that follow the index.
    pub(super) fn add_stack(&mut self, description: &str) -> io::Result<usize> {
        assert!(self.stacks < MAX_STACKS);
        if self.stacks.is_multiple_of(STACKS_PER_GROWTH) {
            reserve(&OpenOptions::new().read(true).write(true).open(&self.table)?, self.stacks + STACKS_PER_GROWTH)?;
        }
        self.log(&format!("stack\t{}\t{description}", self.stacks))?;
        self.stacks += 1;
        Ok(self.stacks - 1)
    }

    pub(super) fn counters(&mut self, stack: usize) -> &mut Counters {
        assert!(stack < self.stacks);
        // SAFETY: `add_stack` reserved it, and the parent only reads.
        unsafe { &mut *self.memory.add(COUNTERS_AT).cast::<Counters>().add(stack) }
    }

    pub(super) fn journal(&mut self, stack: usize, release: bool) {
        // SAFETY: `create` reserved the header and the journal.
        unsafe {
            let len = &mut (*self.memory.cast::<Header>()).journal_len;
            if (*len as usize) < JOURNAL_LEN {
                *self.memory.add(JOURNAL_AT).cast::<u16>().add(*len as usize) =
                    (stack as u16) << 1 | u16::from(release);
                *len += 1;
            }
        }
    }

    pub(super) fn log(&self, line: &str) -> io::Result<()> {
        let mut file = OpenOptions::new().create(true).append(true).open(self.table.with_extension("log"))?;
        file.write_all(format!("{line}\n").as_bytes())
    }
}

/// Makes text fit in one field of the log.
pub(super) fn field(text: &str) -> String {
    text.replace(['\t', '\n'], " ")
}

fn table_len(stacks: usize) -> usize {
    COUNTERS_AT + stacks * size_of::<Counters>()
}

/// Takes the disk space now: writing to a hole in a mapped file on a full disk would kill the program.
fn reserve(file: &File, stacks: usize) -> io::Result<()> {
    const INTERRUPTED: i32 = 4;
    loop {
        // SAFETY: the descriptor is open.
        match unsafe { sys::posix_fallocate(file.as_raw_fd(), 0, table_len(stacks) as i64) } {
            0 => return Ok(()),
            INTERRUPTED => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}
