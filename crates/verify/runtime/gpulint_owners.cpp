// The search for handles that still have an owner, as a conservative collector would make it.
#include <errno.h>
#include <link.h>
#include <string.h>

#include <new>

#include "gpulint_internal.h"

extern "C" {
extern char __executable_start[], etext[], __data_start[], _end[];
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);
}

namespace gpulint {
namespace {

struct Block {
  uintptr_t start, end;
  // How much of it the search reads.
  size_t readable;
  bool seen;
};

struct Upload {
  uintptr_t destination, word;
};

// Handles are kept near the start of a large buffer, if at all.
constexpr size_t kSearchedInBuffers = 1 << 16;

// The memory that the code under test allocated, sorted. A driver's own is left out, since it knows every handle.
List<Block> blocks;
List<Upload> uploads;
// Libraries whose handles, such as cublasHandle_t, own those of the driver.
List<Block> owning_libraries;
List<uintptr_t> roots, words;
size_t roots_before_round;
void (*list_roots)();

// The first block that ends after `address`.
size_t position(uintptr_t address) {
  size_t low = 0, high = blocks.size;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (blocks.items[middle].end <= address) low = middle + 1;
    else high = middle;
  }
  return low;
}

Block* block_at(uintptr_t address) {
  size_t at = position(address);
  return at < blocks.size && blocks.items[at].start <= address ? &blocks.items[at] : nullptr;
}

void insert(uintptr_t start, size_t size, size_t readable) {
  if (!start || !size) return;
  Locked<Block> lock;
  size_t at = position(start);
  blocks.push({});
  memmove(blocks.items + at + 1, blocks.items + at, (blocks.size - 1 - at) * sizeof(Block));
  blocks.items[at] = {start, start + size, readable, false};
}

void* track(void* block, size_t size, void* return_address) {
  auto caller = uintptr_t(return_address);
  bool ours = caller >= uintptr_t(__executable_start) && caller < uintptr_t(etext);
  for (Block& library : owning_libraries) ours |= caller >= library.start && caller < library.end;
  // A block always has room for its last word.
  if (ours) insert(uintptr_t(block), size, (size + 7) & ~size_t(7));
  return block;
}

void scan(uintptr_t start, uintptr_t end) {
  for (uintptr_t at = (start + 7) & ~uintptr_t(7); at + 8 <= end; at += 8) reached(*reinterpret_cast<uintptr_t*>(at));
}

void scan_uploads(uintptr_t start, uintptr_t end) {
  for (Upload& upload : uploads)
    if (upload.destination >= start && upload.destination < end) reached(upload.word);
}

int scan_thread_locals(dl_phdr_info* program, size_t, void*) {
  auto start = uintptr_t(program->dlpi_tls_data);
  for (int i = 0; start && i < program->dlpi_phnum; ++i)
    if (program->dlpi_phdr[i].p_type == PT_TLS) scan(start, start + program->dlpi_phdr[i].p_memsz);
  return 1;
}

int note_owning_library(dl_phdr_info* library, size_t, void*) {
  const char* const names[] = {"libcublas", "libcudnn", "libcurand", "libcusolver", "libcusparse", "libnccl"};
  for (const char* name : names)
    for (int i = 0; strstr(library->dlpi_name, name) && i < library->dlpi_phnum; ++i) {
      uintptr_t start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
      if (library->dlpi_phdr[i].p_flags & PF_X) owning_libraries.push({start, start + library->dlpi_phdr[i].p_memsz});
    }
  return 0;
}

}  // namespace

void find_owning_libraries() { dl_iterate_phdr(note_owning_library, nullptr); }

List<uintptr_t>& search() {
  words.size = 0;
  if (list_roots) return list_roots(), words;
  dl_iterate_phdr(scan_thread_locals, nullptr);
  Locked<Block> lock;
  scan(uintptr_t(__data_start), uintptr_t(_end));
  scan(uintptr_t(roots.begin()), uintptr_t(roots.end()));
  scan_uploads(0, 1);
  for (Block& block : blocks) block.seen = false;
  for (size_t i = 0; i < words.size; ++i) {
    Block* block = block_at(words.items[i]);
    if (!block || block->seen) continue;
    block->seen = true;
    if (block->readable) scan(block->start, block->start + block->readable);
    else scan_uploads(block->start, block->end);
  }
  return words;
}

void track_memory(uintptr_t start, size_t size, bool readable) {
  untrack_memory(start);
  insert(start, size, !readable ? 0 : size < kSearchedInBuffers ? size : kSearchedInBuffers);
}

void untrack_memory(uintptr_t start) {
  Locked<Block> lock;
  Block* block = block_at(start);
  if (!block || block->start != start) return;
  for (size_t i = 0; !block->readable && i < uploads.size; ++i)
    if (uploads.items[i].destination - start < block->end - start) uploads.items[i--] = uploads.items[--uploads.size];
  memmove(block, block + 1, (blocks.items + --blocks.size - block) * sizeof(Block));
}

void note_upload(uintptr_t destination, uintptr_t source, size_t size) {
  Locked<Block> lock;
  for (size_t at = 0; source % 8 == 0 && at + 8 <= size && at < kSearchedInBuffers; at += 8) {
    uintptr_t word = *reinterpret_cast<uintptr_t*>(source + at);
    if (block_at(word)) uploads.push({destination ? destination + at : 0, word});
  }
}

void note_buffer(void* start, size_t size) { track_memory(uintptr_t(start), size, true); }

void keep(const void* word) {
  Locked<Block> lock;
  roots.push(uintptr_t(word));
}

void begin_roots() { roots_before_round = roots.size; }

void drop_kept() { roots.size = roots_before_round; }

void set_roots(void (*list)()) { list_roots = list; }

void reached(uintptr_t word) {
  if (word) words.push(word);
}

}  // namespace gpulint

extern "C" {

void* malloc(size_t size) noexcept { return gpulint::track(__libc_malloc(size), size, __builtin_return_address(0)); }

void* calloc(size_t count, size_t size) noexcept {
  return gpulint::track(__libc_calloc(count, size), count * size, __builtin_return_address(0));
}

void* realloc(void* block, size_t size) noexcept {
  gpulint::untrack_memory(uintptr_t(block));
  return gpulint::track(__libc_realloc(block, size), size, __builtin_return_address(0));
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return gpulint::track(__libc_memalign(alignment, size), size, __builtin_return_address(0));
}

int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
  void* block = gpulint::track(__libc_memalign(alignment, size), size, __builtin_return_address(0));
  return block ? (*result = block, 0) : ENOMEM;
}

void free(void* block) noexcept {
  // The code may take a made-up buffer for its own.
  if (!block || gpulint::is_made_up(block)) return;
  gpulint::note_freed(block);
  gpulint::untrack_memory(uintptr_t(block));
  __libc_free(block);
}
}

// Zeroed, so that an old handle in reused memory does not pass for a reference.
static void* allocate(size_t size, void* caller) {
  void* block = gpulint::track(__libc_calloc(1, size ? size : 1), size, caller);
  return block ? block : throw std::bad_alloc();
}

void* operator new(size_t size) { return allocate(size, __builtin_return_address(0)); }
void* operator new[](size_t size) { return allocate(size, __builtin_return_address(0)); }

void* operator new(size_t size, const std::nothrow_t&) noexcept {
  return gpulint::track(__libc_calloc(1, size ? size : 1), size, __builtin_return_address(0));
}

void* operator new(size_t size, std::align_val_t alignment) {
  void* block = gpulint::track(__libc_memalign(size_t(alignment), size), size, __builtin_return_address(0));
  return block ? memset(block, 0, size) : throw std::bad_alloc();
}
