//! The `tabdelta` command.

fn main() {
    tabdelta_cli::main(std::env::args_os())
}
