//! The `tabdelta` command.

fn main() {
    // The MySQL driver takes each row's buffer from one pool for all threads, which is slower than allocating it.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("RUST_MYSQL_BUFFER_POOL_CAP", "0") };
    tabdelta_cli::main(std::env::args_os())
}
