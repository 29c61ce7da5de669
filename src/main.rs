//! The `lanyard` command.

fn main() -> std::process::ExitCode {
    #[cfg(feature = "mimalloc")]
    allocator::configure();
    lanyard::main()
}

/// glibc's allocator keeps what a large review took, once for each thread. This one gives it back.
#[cfg(feature = "mimalloc")]
mod allocator {
    use std::{thread, time::Duration};

    use mimalloc::{MiMalloc, option_set, sys};

    #[global_allocator]
    static ALLOCATOR: MiMalloc = MiMalloc;

    pub(super) fn configure() {
        // Blocks from 1,024 KiB on go back at once, and others after 2 ms. With no delay at all,
        // every third review would make one more system call.
        option_set(sys::mi_option_arena_purge_immediate_size, 1024);
        option_set(sys::mi_option_purge_delay, 2);
        option_set(sys::mi_option_arena_purge_mult, 1);
        // It notices the end of a delay only as it allocates, which an idle process does not.
        thread::spawn(|| {
            loop {
                thread::sleep(Duration::from_secs(1));
                mimalloc::collect(true);
            }
        });
    }
}
