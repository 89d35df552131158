use imprint_compile::allocator::Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

fn main() -> std::process::ExitCode {
    imprint::cli::main()
}
