//! The limit on the memory that one template may take.
//!
//! The template engine's fuel bounds most growth, but not all: `~`, `join` and `tojson` write out
//! a nested list before they pay for it, and forty levels would take all of a machine's memory.
//! Only the allocator sees every case, and an allocator can neither fail gently nor unwind.
//!
//! So templates run on a helper thread. When one passes the limit, the allocator tells the thread
//! that is waiting for the result, and puts the helper to sleep for good. The waiting thread
//! reports an ordinary error, and starts a new helper for the next host.
//!
//! Two things follow. Code that takes a shared lock during a render must run [`without_limit`],
//! since a sleeping helper would never release it. And a sleeping helper keeps its memory, so
//! [`Overruns`] bounds how many there can be.

mod allocator;

pub use allocator::MeteredAllocator;
pub(crate) use allocator::{with_limit, without_limit};

use imprint_data::diagnostic::Diagnostic;
use parking_lot::RwLock;
use std::cell::Cell;
use std::sync::{Arc, mpsc};

const MAX_TEMPLATE_BYTES: usize = 256 << 20;

/// A template that has passed the limit this often is not run again.
const MAX_OVERRUNS_OF_ONE_TEMPLATE: usize = 4;

/// After this many in all, no template is.
const MAX_OVERRUNS: usize = 12;

/// That of a main thread, since templates may nest deeply.
const HELPER_STACK_BYTES: usize = 8 << 20;

type Task = Box<dyn FnOnce() + Send>;

thread_local! {
    /// The way to this thread's helper, which ends when this thread does.
    static HELPER: Cell<Option<mpsc::Sender<Task>>> = const { Cell::new(None) };
}

/// The templates that have passed the limit in this run, once for each time.
#[derive(Default)]
pub(crate) struct Overruns(RwLock<Vec<Arc<str>>>);

impl Overruns {
    /// Runs `work` on a helper thread, and fails if a template in it passes the limit.
    ///
    /// Changing threads costs some microseconds, so call it for a whole scope, not for each
    /// template.
    pub(crate) fn supervise<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Diagnostic> {
        let helper = HELPER.take().map_or_else(start_helper, Ok)?;
        let (sender, receiver) = mpsc::sync_channel(1);
        let task = move || {
            let on_overrun = sender.clone();
            allocator::on_overrun(Some(Box::new(move |template| {
                drop(on_overrun.send(Ok(Err(template))))
            })));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            allocator::on_overrun(None);
            drop(sender.send(outcome.map(Ok)));
        };
        let outcome = helper
            .send(Box::new(task))
            .ok()
            .and_then(|()| receiver.recv().ok());
        let outcome =
            outcome.ok_or_else(|| Diagnostic::error("the thread that runs templates has ended"))?;
        match outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Ok(result) => {
                HELPER.set(Some(helper));
                Ok(result)
            }
            Err(template) => {
                let message = format!(
                    "the template takes more than the limit of {} MiB of memory",
                    MAX_TEMPLATE_BYTES >> 20
                );
                let problem = Diagnostic::error(message).in_file(&*template);
                self.0.write().push(template);
                Err(problem)
            }
        }
    }

    /// Fails if running `template` might leave more sleeping helpers than there is room for.
    pub(crate) fn check_may_run(&self, template: &str) -> Result<(), Diagnostic> {
        let overruns = self.0.read();
        let of_this = overruns.iter().filter(|name| &***name == template).count();
        if of_this >= MAX_OVERRUNS_OF_ONE_TEMPLATE {
            let message =
                "the template was not run, since it passed the limit on memory on other hosts";
            return Err(Diagnostic::error(message).in_file(template));
        }
        if overruns.len() >= MAX_OVERRUNS {
            return Err(Diagnostic::error(
                "templates were not run, since too many others passed the limit on memory",
            ));
        }
        Ok(())
    }
}

fn start_helper() -> Result<mpsc::Sender<Task>, Diagnostic> {
    let (sender, tasks) = mpsc::channel::<Task>();
    std::thread::Builder::new()
        .name("templates".into())
        .stack_size(HELPER_STACK_BYTES)
        .spawn(move || tasks.into_iter().for_each(|task| task()))
        .map_err(|why| Diagnostic::error(format!("cannot start a thread for templates: {why}")))?;
    Ok(sender)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hint::black_box;

    #[global_allocator]
    static ALLOCATOR: MeteredAllocator = MeteredAllocator;

    /// Reserves the memory without touching it.
    fn reserve(bytes: usize) -> usize {
        black_box(Vec::<u8>::with_capacity(bytes)).capacity()
    }

    fn run(overruns: &Overruns, template: &str, bytes: usize) -> Result<usize, Diagnostic> {
        overruns.check_may_run(template)?;
        let template = Arc::from(template);
        overruns.supervise(move || with_limit(&template, || reserve(bytes)))
    }

    #[test]
    fn an_overrun_is_an_error_and_the_next_template_runs() {
        let overruns = Overruns::default();
        let problem = run(&overruns, "big.j2", MAX_TEMPLATE_BYTES + 1).unwrap_err();
        assert_eq!(problem.path(), Some("big.j2"));
        assert_eq!(run(&overruns, "big.j2", 100).unwrap(), 100);
    }

    #[test]
    fn freed_and_exempt_memory_does_not_count() {
        let work = || {
            let reused: usize = (0..8).map(|_| reserve(MAX_TEMPLATE_BYTES / 4)).sum();
            reused + without_limit(|| reserve(MAX_TEMPLATE_BYTES + 1))
        };
        let total = Overruns::default().supervise(move || with_limit(&"a.j2".into(), work));
        assert_eq!(total.unwrap(), 3 * MAX_TEMPLATE_BYTES + 1);
    }

    #[test]
    fn sleeping_helpers_are_bounded() {
        let overruns = Overruns::default();
        let attempt =
            |template: &str| run(&overruns, template, MAX_TEMPLATE_BYTES + 1).unwrap_err();
        (0..100).for_each(|_| drop(attempt("one.j2")));
        assert_eq!(overruns.0.read().len(), MAX_OVERRUNS_OF_ONE_TEMPLATE);
        assert!(run(&overruns, "sound.j2", 100).is_ok());
        (0..100).for_each(|number| drop(attempt(&format!("{number}.j2"))));
        assert_eq!(overruns.0.read().len(), MAX_OVERRUNS);
    }
}
