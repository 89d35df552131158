use crate::{Machine, ROLE};

#[test]
#[ignore = "needs root and the container's tree"]
fn cron_hands_each_value_to_its_command_as_it_was_written() {
    let values = ["50%off", r"\\nas\backup\", r"a\\\b%%", r"a\%b"];
    let role = format!(
        "crontabs: [job]\nparameters: {{values: {}}}",
        serde_json::json!(values)
    );
    // Only `cron_quote` can pass a backslash before a percent sign.
    let template = "{% for value in values %}
@reboot root /bin/echo -E {{ value | cron_quote }} >/run/quoted{{ loop.index0 }}
{% if not loop.last %}@reboot root /bin/echo -E '{{ value }}' >/run/plain{{ loop.index0 }}{% endif %}
{% endfor %}";
    let machine = Machine::new(&[(ROLE, &role), ("roles/web/cron.job", template)]);
    machine.switch();
    machine
        .sh("rm -f /run/crond.reboot; systemctl restart cron")
        .ok();
    for (way, values) in [("quoted", &values[..]), ("plain", &values[..3])] {
        for (number, value) in values.iter().enumerate() {
            machine
                .container
                .eventually(&format!("test -s /run/{way}{number}"));
            assert_eq!(machine.ask(&format!("cat /run/{way}{number}")), *value);
        }
    }
}
