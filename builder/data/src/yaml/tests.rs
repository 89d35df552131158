use super::*;

fn read_as(dialect: Dialect, text: &str) -> Result<String, String> {
    let value =
        parse(&SourceFile::new("a.yml", text), dialect).and_then(|node| node.to_value(dialect));
    value
        .map(|value| value.to_string())
        .map_err(|error| error.to_string())
}

fn assert_refused(dialect: Dialect, text: &str, cause: &str) {
    let error = read_as(dialect, text).unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn native_scalars_print_back_as_typed() {
    let read = read_as(
        Dialect::Native,
        "[80, -1, 1.5, 1.0, 1.10, 0644, 22:22, 1e3, +1, -0, true, ~, 'no']",
    );
    assert_eq!(
        read.unwrap(),
        r#"[80,-1,1.5,1.0,"1.10","0644","22:22","1e3","+1","-0",true,null,"no"]"#
    );
}

#[test]
fn native_refuses_what_is_ambiguous() {
    assert_refused(Dialect::Native, "a: no", "a.yml:1:4: a bare `no`");
    assert_refused(
        Dialect::Native,
        "a: 1\na: 2",
        "a.yml:2:1: the key `a` appears twice",
    );
    assert_refused(Dialect::Native, "a: !vault x", "unknown tag `!vault`");
    assert_refused(
        Dialect::Native,
        "a: 1\n---\nb: 2",
        "more than one YAML document",
    );
}

#[test]
fn each_foreign_dialect_types_scalars_its_own_way() {
    let text = "- yes\n- y\n- 0644\n- 1:30\n- 1,000\n- 1e3\n- 1.10\n- oFF";
    assert_eq!(
        read_as(Dialect::PyYaml, text).unwrap(),
        r#"[true,"y",420,90,"1,000","1e3",1.1,"oFF"]"#
    );
    assert_eq!(
        read_as(Dialect::Psych, text).unwrap(),
        r#"[true,"y",420,5400,1000,"1e3",1.1,false]"#
    );
    assert_eq!(
        read_as(Dialect::Terraform, text).unwrap(),
        r#"[true,true,644,"1:30","1,000",1000,1.1,"oFF"]"#
    );
}

#[test]
fn merge_keys_yield_to_written_keys_except_in_psych() {
    let text = "[&base {a: 1, b: 1}, {b: 2, <<: *base}]";
    assert_eq!(
        read_as(Dialect::Native, text).unwrap(),
        r#"[{"a":1,"b":1},{"a":1,"b":2}]"#
    );
    assert_eq!(
        read_as(Dialect::Psych, text).unwrap(),
        r#"[{"a":1,"b":1},{"b":1,"a":1}]"#
    );
}

#[test]
fn markers_and_line_ends_change_nothing() {
    let read = read_as(
        Dialect::Native,
        "---\r\na: |\r\n  x\r\nb:\r\nc: !secret abc\r\n...\r\n",
    );
    assert_eq!(read.unwrap(), r#"{"a":"x\n","b":null,"c":"<secret>"}"#);
    for empty in ["", "---\n", "# nothing\n"] {
        assert_eq!(read_as(Dialect::Native, empty).unwrap(), "null");
    }
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let levels = |each: &dyn Fn(usize) -> String| (0..100).map(each).collect::<String>();
    let wide = levels(&|n| format!("- &a{} [*a{n}, *a{n}]\n", n + 1));
    assert_refused(
        Dialect::Native,
        &format!("- &a0 x\n{wide}"),
        "limit of 1000000 values",
    );
    let deep = levels(&|n| format!("- &a{} [*a{n}]\n", n + 1));
    assert_refused(Dialect::Native, &format!("- &a0 x\n{deep}"), "nest deeper");
    assert_refused(
        Dialect::Native,
        &format!("{}{}", "[".repeat(100), "]".repeat(100)),
        "nest deeper",
    );
    assert_refused(Dialect::Native, "&a [*a]", "inside its own anchor");
}
