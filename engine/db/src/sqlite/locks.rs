//! Keeps our SQLite apart from another copy of SQLite in the same process.
//!
//! SQLite uses POSIX locks, which belong to the process. Two copies therefore never exclude each
//! other, and when one closes a file, the other's locks on it vanish. So three of our copy's system
//! calls are replaced:
//!
//! - `fcntl` takes locks that belong to the open file. They conflict with POSIX locks even within
//!   one process.
//! - `open` gives all of our connections to a file one descriptor, because SQLite may lock through
//!   one connection and unlock through another.
//! - `close` leaves a descriptor open while anyone has a lock on its file. The next `open` of that
//!   file reuses it, and every later `close` tries again.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::{File, Metadata};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use rusqlite::ffi;

static DESCRIPTORS: Mutex<Vec<Descriptor>> = Mutex::new(Vec::new());

struct Descriptor {
    file: File,
    inode: (u64, u64),
    is_writable: bool,
    /// A forked child must not use it, or it would share its parent's locks.
    process: u32,
    /// How many times SQLite has opened it and not yet closed it.
    users: usize,
}

/// Makes it safe for another copy of SQLite in this process, such as Python's, to use the same
/// files. A program whose only SQLite is `rusqlite`'s does not need it.
///
/// # Safety
///
/// Call it before `rusqlite` opens any database, and while no other thread uses `rusqlite`.
pub unsafe fn share_process_with_another_sqlite() {
    static ONCE: Once = Once::new();
    let calls = [(c"open", open as *const ()), (c"close", close as _), (c"fcntl", fcntl as _)];
    // SAFETY: the default VFS is static, and the caller vouches that nothing is using it. SQLite
    // casts each function back to the type that it has here, except that it calls `fcntl` as
    // variadic, which on Linux passes integers and pointers in the same way.
    ONCE.call_once(|| unsafe {
        let vfs = ffi::sqlite3_vfs_find(std::ptr::null());
        let replace = (*vfs).xSetSystemCall.expect("the Unix VFS has it");
        for (name, call) in calls {
            let call = std::mem::transmute::<*const (), ffi::sqlite3_syscall_ptr>(call);
            assert_eq!(replace(vfs, name.as_ptr(), call), ffi::SQLITE_OK);
        }
    });
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    let (mut descriptors, process) = (descriptors(), std::process::id());
    let is_writable = flags & libc::O_ACCMODE != libc::O_RDONLY;
    // Only temporary files are made so, and nobody else knows of them.
    let is_private = flags & libc::O_EXCL != 0;
    // SAFETY: SQLite passes a C string.
    let name = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
    if let Some(inode) = std::fs::metadata(name).ok().and_then(inode).filter(|_| !is_private) {
        let ours = descriptors.iter_mut().filter(|it| (it.inode, it.process) == (inode, process));
        match ours.max_by_key(|it| (it.users, it.is_writable)) {
            Some(known) if known.is_writable || !is_writable => {
                known.users += 1;
                return known.file.as_raw_fd();
            }
            // A second descriptor would split our locks. SQLite then asks to read only.
            Some(known) if known.users > 0 => {
                // SAFETY: this is the thread's own `errno`.
                unsafe { *libc::__errno_location() = libc::EACCES };
                return -1;
            }
            _ => {}
        }
    }
    // SAFETY: these are the arguments that SQLite meant for this call.
    let fd = unsafe { libc::open(path, flags, mode) };
    // SQLite closes a descriptor of the standard streams at once, and expects another number.
    if fd <= libc::STDERR_FILENO || is_private {
        return fd;
    }
    // SAFETY: it was just opened, and SQLite gives it back only through our `close`.
    let file = unsafe { File::from_raw_fd(fd) };
    let Some(inode) = file.metadata().ok().and_then(inode) else { return file.into_raw_fd() };
    descriptors.push(Descriptor { file, inode, is_writable, process, users: 1 });
    fd
}

unsafe extern "C" fn close(fd: c_int) -> c_int {
    let mut descriptors = descriptors();
    let Some(known) = descriptors.iter_mut().find(|known| known.file.as_raw_fd() == fd) else {
        // SAFETY: SQLite owns this descriptor.
        return unsafe { libc::close(fd) };
    };
    known.users = known.users.saturating_sub(1);
    // SQLite counts on a close to release what it still holds.
    if known.users == 0 && known.process == std::process::id() {
        lock_whole(&known.file, libc::F_OFD_SETLK, libc::F_UNLCK);
    }
    let idle: Vec<Descriptor> = descriptors.extract_if(.., |known| known.users == 0).collect();
    descriptors.extend(idle.into_iter().flat_map(close_unless_locked));
    0
}

unsafe extern "C" fn fcntl(fd: c_int, command: c_int, argument: *mut libc::flock) -> c_int {
    let command = match command {
        libc::F_GETLK => libc::F_OFD_GETLK,
        libc::F_SETLK => libc::F_OFD_SETLK,
        libc::F_SETLKW => libc::F_OFD_SETLKW,
        // SAFETY: the call is passed on as it came.
        _ => return unsafe { libc::fcntl(fd, command, argument) },
    };
    // SAFETY: with these commands SQLite passes a lock of its own, whose `l_pid` it never sets.
    unsafe {
        (&raw mut (*argument).l_pid).write(0);
        libc::fcntl(fd, command, argument)
    }
}

/// Returns what must stay open.
fn close_unless_locked(idle: Descriptor) -> Vec<Descriptor> {
    if lock_whole(&idle.file, libc::F_OFD_GETLK, libc::F_WRLCK) != Some(libc::F_UNLCK) {
        return vec![idle];
    }
    // Our own lock keeps another thread from taking one just before the close. It is on a new
    // descriptor, since a forked child may share the old one and would keep the lock alive.
    let path = format!("/proc/self/fd/{}", idle.file.as_raw_fd());
    let Ok(guard) = File::options().read(true).write(true).open(path) else { return Vec::new() };
    if lock_whole(&guard, libc::F_OFD_SETLK, libc::F_WRLCK).is_none() {
        let (inode, process) = (idle.inode, std::process::id());
        return vec![idle, Descriptor { file: guard, inode, is_writable: true, process, users: 0 }];
    }
    drop(idle);
    drop(guard);
    Vec::new()
}

/// Sets or tests a lock on the whole file. A test returns the kind of lock that is in the way.
fn lock_whole(file: &File, command: c_int, kind: c_int) -> Option<c_int> {
    let mut lock = libc::flock { l_type: kind as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: the descriptor is open, and the lock outlives the call.
    let status = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) };
    (status == 0).then_some(lock.l_type.into())
}

/// SQLite also opens folders and devices, which nobody locks.
fn inode(file: Metadata) -> Option<(u64, u64)> {
    file.is_file().then(|| (file.dev(), file.ino()))
}

fn descriptors() -> MutexGuard<'static, Vec<Descriptor>> {
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}
