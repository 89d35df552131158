//! A Tuttle environment: its `Roles.conf`, a template and an included file.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Some(site) =
        imprint_fuzz::resolve_site(&["lab/Roles.conf", "lab/cron.job", "lab/more"], input)
    {
        site.layout
            .check()
            .into_result(())
            .map_err(imprint_fuzz::check_report)
            .ok();
    }
});
