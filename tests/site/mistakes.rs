//! What once came out as empty or wrong text. `jinja.py` compares the rest with Jinja2.

use crate::inspect::{refused, render, secret, site};
use imprint_tests::Fleet;

const PARAMETERS: &str =
    "parameters: {on: true, nothing: , db: {port: 1}, list: [1], rows: [{a: 1}, {}]}";

/// A host that has each of `templates`, under its number.
fn site_of(templates: &[String]) -> Fleet {
    let fleet = site(&[("hosts/h/init.yml", PARAMETERS)]);
    for (number, template) in templates.iter().enumerate() {
        fleet
            .site
            .write(&format!("hosts/h/root/{number}.j2"), template);
    }
    fleet
}

fn printed(expressions: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let print = |it: &str| format!("{{{{ {it} }}}}");
    expressions
        .into_iter()
        .map(|it| print(it.as_ref()))
        .collect()
}

#[track_caller]
fn assert_each_is_refused(templates: &[String], words: &[&str]) {
    let report = site_of(templates)
        .imprint(&["check", "--json"])
        .fails()
        .json();
    for (number, template) in templates.iter().enumerate() {
        let mut problems = report["problems"].as_array().unwrap().iter();
        let problem = problems.find(|it| it["file"] == format!("hosts/h/root/{number}.j2"));
        let message = problem.map_or("no error", |it| it["message"].as_str().unwrap());
        assert!(
            words.iter().any(|it| message.contains(it)),
            "{template:.200}: {message}"
        );
    }
}

#[track_caller]
fn assert_each_gives(cases: &[(&str, &str)]) {
    let fleet = site_of(&printed(cases.iter().map(|it| it.0)));
    let files = render(&fleet, "h");
    for (number, (expression, expected)) in cases.iter().enumerate() {
        assert_eq!(files.read(&number.to_string()), *expected, "{expression}");
    }
}

/// The ways in which a value `V` becomes text.
const AS_TEXT: [&str; 20] = [
    "V",
    "V | string",
    "'' ~ V",
    "V ~ ''",
    "[V] | join",
    "[1, 2] | join(V)",
    "''.join([V])",
    "'%s' % V",
    "'%s' | format(V)",
    "'%(k)s' % {'k': V}",
    "'{}'.format(V)",
    "'{0[k]}'.format({'k': V})",
    "[V]",
    "{'k': V}",
    "'x' | replace('x', V)",
    "V | trim",
    "V | quote",
    "V | indent",
    "V | urlencode",
    "[V] | map('string') | first",
];

#[test]
fn a_boolean_prints_one_way() {
    let templates = printed(AS_TEXT.map(|it| it.replace('V', "on")));
    let fleet = site_of(&templates);
    let files = render(&fleet, "h");
    for (number, template) in templates.iter().enumerate() {
        assert!(
            files.read(&number.to_string()).contains("true"),
            "{template}"
        );
    }
    assert_each_gives(&[
        ("'' ~ true ~ (1 > 2)", "truefalse"),
        ("[on] | pprint | replace('\\n', '')", "[    True,]"),
    ]);
}

#[test]
fn null_never_becomes_text_or_a_number() {
    let ways = AS_TEXT.into_iter().filter(|it| !it.contains("join(V)"));
    let ways = ways.chain(["V | int", "V | float", "V | join", "db.get('nope')"]);
    assert_each_is_refused(
        &printed(ways.map(|it| it.replace('V', "nothing"))),
        &["is null"],
    );
    assert_each_gives(&[
        ("nothing | default('', true)", ""),
        ("nothing | tojson", "null"),
        ("nothing | int(5)", "5"),
    ]);
}

#[test]
fn null_is_no_empty_list() {
    let filters = ["list", "sort", "sum", "unique", "batch(2)", "max"];
    let mut templates = printed(filters.map(|it| format!("nothing | {it}")));
    templates.push("{% for _ in nothing %}{% endfor %}".to_owned());
    assert_each_is_refused(&templates, &["not a list"]);
    assert_each_gives(&[("nothing | default([], true) | sum", "0")]);
}

#[test]
fn only_values_of_one_kind_have_an_order() {
    let wrong = [
        "'80' < 1024",
        "db.port + 1 >= '2'",
        "0 < 1 < '2'",
        "nothing > 0",
        "list is gt 1",
        "[1, '2'] | sort",
        "['1'] | select('>', 0) | list",
    ];
    assert_each_is_refused(&printed(wrong), &["cannot compare"]);
    assert_each_is_refused(
        &printed(["nope is even", "1 is eq nope", "nope < 1"]),
        &["no parameter"],
    );
    assert_each_gives(&[
        ("'80' | int < 1024", "true"),
        ("-db.port < 0.5 <= 0", "false"),
    ]);
}

#[test]
fn an_undefined_name_passes_no_filter() {
    let filters = "abs attr('a') b64decode b64encode batch(1) bool capitalize center chain([]) count cron_quote \
        dictsort e escape filesizeformat first float format groupby('a') indent int items join last length lines list \
        lower map('int') max min pprint quote regex_replace('a','b') reject rejectattr('a') replace('a','b') reverse \
        round safe select selectattr('a') slice(1) sort split string sum title tojson toyaml trim truncate unique \
        unit_quote upper urlencode wordcount wordwrap zip([])";
    let direct = filters
        .split(' ')
        .map(|filter| format!("db.nope | {filter}"));
    let of_items = "map(attribute='a')|join map(attribute='a')|list map(attribute='a')|tojson map(attribute='a')|toyaml \
        map(attribute='a')|sum map(attribute='a')|select|length join(attribute='a') sort(attribute='a') sum('a') \
        unique(attribute='a') max(attribute='a') groupby('a') selectattr('a') rejectattr('a','eq',1)";
    let of_items = of_items.split(' ').map(|filter| format!("rows | {filter}"));
    let others = [
        "hosts('r', nope)",
        "list.append(nope)",
        "nope.upper()",
        "list | batch(1, fill_with=nope)",
    ];
    let ways = AS_TEXT
        .iter()
        .chain(&others)
        .map(|it| it.replace('V', "nope"));
    assert_each_is_refused(
        &printed(direct.chain(of_items).chain(ways)),
        &["no parameter", "not defined"],
    );
}

#[test]
fn default_and_defined_see_past_a_missing_parent() {
    assert_each_gives(&[
        ("a.b.c | default(1)", "1"),
        ("a['b'][0].c | d(2)", "2"),
        ("(db.tls).port | default(db.port)", "1"),
        ("lookup('x::y').z | default(3)", "3"),
        ("nothing.a.b | default(4)", "4"),
        ("rows[-2].a | default(5)", "1"),
        ("a.b is defined", "false"),
        ("a.b is not undefined", "false"),
    ]);
    assert_each_is_refused(
        &printed(["a.b", "a.b | default(c.d)", "a.b is none"]),
        &["no parameter"],
    );
}

#[test]
fn an_error_points_at_what_was_written() {
    let template = "{% set l = [1] + [2] %}\n{{ 'é' ~ [l] ~ 1 % 2 ~ (db.prot | upper) }}";
    site_of(&[template.to_owned()])
        .imprint(&["check"])
        .fails()
        .says("0.j2:2:35")
        .says("did you mean `db.port`?");
}

#[test]
fn a_group_in_regex_replace_is_a_group_or_an_error() {
    let replace = |with: &str| format!("'ab' | regex_replace('(a)(?<x>b)', '{with}')");
    let wrong = [
        r"\\1",
        r"\1",
        r"\\g<x>",
        "$upstream",
        "${upstream}",
        "$3",
        "$1_a",
        "$$$y",
        "${1",
        r"\10",
    ];
    assert_each_is_refused(&printed(wrong.map(replace)), &["group"]);
    let patterns = [r"\ba", r"(a)\1"].map(|it| format!("'aa' | regex_replace('{it}', '')"));
    assert_each_is_refused(&printed(patterns), &["double"]);
    assert_each_gives(&[(&replace(r"$2${1}_$x $$y $ \\n"), r"ba_b $y $ \n")]);
}

#[test]
fn a_changed_list_or_parameter_reaches_no_other_template_or_host() {
    let template = "{% set l = [0] %}{% do l.append(n) %}{% do list.append(n) %}{% do db.tags.append(n) %}{{ l + list + db.tags }}";
    let fleet = Fleet::new(&[
        ("common/init.yml", "parameters: {list: [], db: {tags: []}}"),
        ("common/root/a.j2", template),
        ("common/root/b.j2", "{{ list + db.tags }}"),
        ("hosts/h1.yml", "parameters: {n: 1}"),
        ("hosts/h2.yml", "parameters: {n: 2}"),
    ]);
    fleet.build();
    for n in [1, 2] {
        let host = fleet.enroll(&format!("h{n}"));
        host.switch();
        assert_eq!(host.root.read("a"), format!("[0, {n}, {n}, {n}]"));
        assert_eq!(host.root.read("b"), "[]");
    }
}

#[test]
fn null_is_explained_even_where_a_secret_was_read() {
    let fleet = Fleet::new(&[("common/root/out.j2", "{{ token }}{{ nothing }}")]);
    let token = secret(&fleet, "canary");
    fleet.site.write(
        "hosts/h.yml",
        format!("parameters: {{nothing: , token: {token}}}"),
    );
    fleet.imprint(&["check"]).fails().says("this value is null");
}

#[test]
fn no_template_ends_the_program() {
    let nested = |wrapped: &str, then: &str| {
        format!(
            "{{% set n = namespace(a=[]) %}}{{% for _ in range(50000) %}}{{% set n.a = {wrapped} %}}{{% endfor %}}{then}"
        )
    };
    let mut endless = vec![
        "{% set n = namespace() %}{% set n.a = n %}{{ n }}".to_owned(),
        "{% set a = [] %}{% set b = [] %}{% do a.extend([a, a]) %}{% do b.extend([b, b]) %}{{ a == b }}".to_owned(),
        "{% set a = {} %}{% do a.update(a=a) %}{{ a | toyaml }}".to_owned(),
        "{% set a = [] %}{% do a.append(a) %}{{ {a: 1} | length }}".to_owned(),
        format!("{{{{ list{} }}}}", " + list".repeat(30_000)),
        format!("{{{{ {} on }}}}", "not ".repeat(30_000)),
        format!("{{% if on %}}{}{{% endif %}}", "{% elif on %}".repeat(30_000)),
    ];
    endless.extend(
        ["[n.a]", "(n.a,)", "dict(a=n.a)", "namespace(a=n.a)"].map(|it| nested(it, "{{ n.a }}")),
    );
    assert_each_is_refused(&endless, &["nest"]);

    let cycles = ["loop.cycle()", "loop.cycle(*[])"]
        .map(|it| format!("{{% for _ in list %}}{{{{ {it} }}}}{{% endfor %}}"));
    assert_each_is_refused(&cycles, &["no items"]);
    let jumps = [
        "{% with a = 1 %}{% break %}{% endwith %}",
        "{% filter upper %}{% if on %}{% continue %}{% endif %}{% endfilter %}",
        "{% set a %}{% break %}{% endset %}",
        "{% autoescape true %}{% break %}{% endautoescape %}",
        "{% else %}{% break %}",
    ];
    let jumps = jumps.map(|it| format!("{{% for _ in list %}}{it}{{% endfor %}}"));
    assert_each_is_refused(&jumps, &["body of a loop"]);
    assert_each_is_refused(&printed(["hosts", "range"]), &["cannot be printed"]);
    assert_each_is_refused(&["{% extends '0.j2' %}".to_owned()], &["extends itself"]);
    let huge = [
        "'a'.ljust(2 ** 62)",
        "'a'.zfill(2 ** 62)",
        "'a' | center(2 ** 62)",
        "'a' | indent(2 ** 62)",
    ];
    assert_each_is_refused(&printed(huge), &["limit"]);

    let at_the_limit = format!("{{{{ on{} }}}}", " ~ on".repeat(490));
    site_of(&[nested("n.a[:]", "{{ n.a }}"), at_the_limit])
        .imprint(&["check"])
        .ok();
}

#[test]
fn a_template_or_secret_with_its_endings_out_of_order_is_not_shipped_as_it_is() {
    for name in ["hosts/h/root/a.j2.part", "hosts/h/root/a.age.part"] {
        refused(&[(name, "")]).says(name).says("`.part.j2.age`");
    }
}

#[test]
fn an_environment_must_be_one_that_the_site_has() {
    let prod = ("environments/prod.yml", "");
    for name in ["prd", "production", "other"] {
        refused(&[prod, ("hosts/h.yml", &format!("environment: {name}"))])
            .says(&format!("no environment `{name}`"))
            .says("hosts/h.yml:1");
    }
    for rules in [
        "assign: {r: [{environment: prd}]}",
        "assign: {r: {hosts: ['*'], except: [{environment: [prod, prd]}]}}",
        "exclude: {r: [{environment: prd}]}",
    ] {
        refused(&[
            prod,
            ("hosts/h.yml", ""),
            ("roles/r.yml", ""),
            ("common.yml", rules),
        ])
        .says("no environment `prd`")
        .says("common.yml:1");
    }
    let hierarchy = "name: test\nhierarchy: ['stages/${environment}', 'hosts/${name}']";
    site(&[
        prod,
        ("imprint.yml", hierarchy),
        ("stages/qa.yml", ""),
        ("hosts/h.yml", "environment: qa"),
    ])
    .imprint(&["check"])
    .ok();

    let fleet = Fleet::new(&[
        prod,
        ("roles/r.yml", ""),
        ("hosts/h/root/out.j2", "{{ hosts('r', 'prod') }}"),
    ]);
    fleet.build();
    fleet.site.remove("environments");
    fleet
        .imprint(&["build", "--to", fleet.mirror.as_str()])
        .fails()
        .says("no environment `prod`");
}

#[test]
fn a_minor_version_gets_the_layers_and_rules_of_its_major_version() {
    let fleet = site(&[
        ("hosts/h.yml", "os: rocky/9.3.1"),
        ("common.yml", "assign: {r: [{os: rocky/9}]}"),
        ("os/rocky/9/roles/r/root/order.part", "role"),
        ("roles/r.yml", ""),
    ]);
    for layer in [
        "rocky",
        "rocky/8",
        "rocky/9",
        "rocky/9.3",
        "rocky/9.30",
        "rocky/9.3.1",
    ] {
        fleet
            .site
            .write(&format!("os/{layer}/root/order.part"), layer);
    }
    assert_eq!(
        render(&fleet, "h").read("order"),
        "rocky\nrocky/9\nrocky/9.3\nrocky/9.3.1\nrole"
    );
    let listed = fleet.imprint(&["hosts", "--fact", "os=rocky/9"]).ok();
    assert_eq!(listed.stdout, "h\n");
}
