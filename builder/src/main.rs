/// A build is mostly small allocations on several threads, where this is much the faster.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    imprint::cli::main()
}
