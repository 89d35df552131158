use imprint_compile::MeteredAllocator;

#[global_allocator]
static ALLOCATOR: MeteredAllocator = MeteredAllocator;

fn main() -> std::process::ExitCode {
    imprint::cli::main()
}
