//! `tabdelta manual`.

use std::fs;
use std::path::PathBuf;

use clap_complete::Shell;

use super::Failure;

/// Write the man pages, and the completions for bash, zsh and fish
#[derive(clap::Args)]
pub struct Args {
    /// The folder that gets man/man1 and completions
    dir: PathBuf,
}

pub fn run(args: Args, mut command: clap::Command) -> Result<u8, Failure> {
    let [pages, completions] = ["man/man1", "completions"].map(|name| args.dir.join(name));
    let mut write = || {
        fs::create_dir_all(&pages).and_then(|()| fs::create_dir_all(&completions))?;
        clap_mangen::generate_to(command.clone(), &pages)?;
        [Shell::Bash, Shell::Zsh, Shell::Fish].into_iter().try_for_each(|shell| {
            clap_complete::generate_to(shell, &mut command, "tabdelta", &completions).map(drop)
        })
    };
    write().map(|()| 0).map_err(|cause| Failure::Io { doing: "write the manual", cause })
}
