//! Chooses the allocator, and leaves the rest to the library, which the tests share.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    twill::main()
}
