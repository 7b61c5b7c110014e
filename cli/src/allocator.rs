//! Small blocks come from mimalloc and large ones from the system.
//!
//! Database drivers allocate for every row, which mimalloc does several times as fast. But it holds
//! a third more memory than the system's allocator for buffers the size of a batch.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const LARGEST_SMALL_BLOCK: usize = 1024;

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

fn is_small(size: usize) -> bool {
    size <= LARGEST_SMALL_BLOCK
}

// SAFETY: a block's size alone picks its allocator, and callers give the same size to free it.
// Each method passes its caller's guarantees on unchanged.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe {
            if is_small(layout.size()) {
                MiMalloc.alloc(layout)
            } else {
                heap::advised(System.alloc(layout), layout.size())
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe {
            if is_small(layout.size()) {
                MiMalloc.alloc_zeroed(layout)
            } else {
                heap::advised(System.alloc_zeroed(layout), layout.size())
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe {
            if is_small(layout.size()) {
                MiMalloc.dealloc(block, layout)
            } else {
                System.dealloc(block, layout)
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the new size at this alignment, and both blocks hold the
        // bytes that are copied.
        unsafe {
            if !is_small(layout.size()) && !is_small(size) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

pub use heap::{configure, keep_within};

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

    /// Within another program, such as Python, the heap is left as it is.
    static OWNS_HEAP: AtomicBool = AtomicBool::new(false);

    /// From this size on, a block is a mapping of its own.
    const MAPPED: usize = 8 << 20;

    /// Page faults are a tenth of a diff's time. So freed buffers stay in few heaps, of which the
    /// first grows in steps large enough for huge pages.
    pub fn configure() {
        OWNS_HEAP.store(true, Relaxed);
        /// With more cores to a heap, they would wait for its lock.
        const CORES_PER_HEAP: usize = 4;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let settings = [
            (libc::M_ARENA_MAX, cores.div_ceil(CORES_PER_HEAP) as i32),
            (libc::M_MMAP_THRESHOLD, MAPPED as i32),
            (libc::M_TOP_PAD, 16 << 20),
            (libc::M_TRIM_THRESHOLD, 48 << 20),
        ];
        for (setting, value) in settings {
            // SAFETY: this only sets a threshold, under the allocator's own lock.
            unsafe { libc::mallopt(setting, value) };
        }
    }

    /// What the heap holds in reserve would be much of a small budget, so there it holds little.
    pub fn keep_within(budget: usize) {
        const SMALL: usize = 512 << 20;
        if budget >= SMALL {
            return;
        }
        let settings = [
            (libc::M_ARENA_MAX, 1),
            // Batches of this size would leave holes in the heap that no later one fits.
            (libc::M_MMAP_THRESHOLD, 1 << 20),
            (libc::M_TOP_PAD, budget / 128),
            (libc::M_TRIM_THRESHOLD, budget / 16),
        ];
        // SAFETY: these only set thresholds and the size of later pages.
        unsafe {
            settings
                .into_iter()
                .for_each(|(setting, value)| _ = libc::mallopt(setting, value as i32));
            libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
        }
    }

    /// Asks for huge pages under a new mapping, or under the part by which the heap just grew.
    pub fn advised(block: *mut u8, size: usize) -> *mut u8 {
        static HEAP_END: AtomicUsize = AtomicUsize::new(0);
        // SAFETY: with no increment, this only reads where the heap ends.
        let heap_end = unsafe { libc::sbrk(0) } as usize;
        let range = match HEAP_END.swap(heap_end, Relaxed) {
            _ if size >= MAPPED && block as usize > heap_end => {
                block as usize..block as usize + size
            }
            _ if !OWNS_HEAP.load(Relaxed) => 0..0,
            0 => block as usize..heap_end,
            earlier => earlier..heap_end,
        };
        if !range.is_empty() && !block.is_null() {
            let start = range.start & !4095;
            // SAFETY: this advice changes no memory, and fails harmlessly where it does not apply.
            unsafe { libc::madvise(start as _, range.end - start, libc::MADV_HUGEPAGE) };
        }
        block
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod heap {
    pub fn configure() {}

    pub fn keep_within(_: usize) {}

    pub fn advised(block: *mut u8, _: usize) -> *mut u8 {
        block
    }
}
