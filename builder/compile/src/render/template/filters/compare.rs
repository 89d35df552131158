//! Comparisons and tests. The engine would put any two values in order, so that `"80" < 1024` is
//! false, and would test an undefined name like any other value.

use crate::render::template::arguments::require_all_defined;
use crate::render::template::errors::invalid;
use crate::render::template::keyless::note_inspected;
use crate::render::template::print::require_defined;
use minijinja::value::{Rest, Value, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, tests};

pub(super) fn add_to(engine: &mut Environment<'static>) {
    engine.add_filter("_compared", |value: &Value| {
        note_inspected(value);
        value.clone()
    });
    engine.add_filter("_ordered", ordered);
    for (operator, names) in [
        ("<", &["<", "lt", "lessthan"][..]),
        ("<=", &["<=", "le"]),
        (">", &[">", "gt", "greaterthan"]),
        (">=", &[">=", "ge"]),
    ] {
        for name in names {
            engine.add_test(*name, move |state: &State, left: &Value, right: &Value| {
                holds(state, left, operator, right)
            });
        }
    }
    for (names, test) in [
        (
            &["==", "eq", "equalto"][..],
            Value::from_function(tests::is_eq),
        ),
        (&["!=", "ne"], Value::from_function(tests::is_ne)),
        (&["in"], Value::from_function(tests::is_in)),
        (&["odd"], Value::from_function(tests::is_odd)),
        (&["even"], Value::from_function(tests::is_even)),
        (
            &["divisibleby"],
            Value::from_function(tests::is_divisibleby),
        ),
        (
            &["startingwith"],
            Value::from_function(tests::is_startingwith),
        ),
        (&["endingwith"], Value::from_function(tests::is_endingwith)),
        (&["lower"], Value::from_function(tests::is_lower)),
        (&["upper"], Value::from_function(tests::is_upper)),
    ] {
        for name in names {
            let test = test.clone();
            engine.add_test(*name, move |state: &mut State, all: Rest<Value>| {
                require_all_defined(state, &all)?;
                all.iter().for_each(note_inspected);
                test.call(state, &all).map(|answer| answer.is_true())
            });
        }
    }
    engine.add_test("sequence", |value: &Value| {
        use ValueKind::{Map, Seq, String};
        matches!(value.kind(), Map | Seq | String)
    });
    engine.add_test("iterable", |value: &Value| {
        !value.is_none() && tests::is_iterable(value)
    });
}

/// `a < b <= c`, given as `a` and then each operator with its right side.
fn ordered(state: &State<'_, '_>, first: &Value, rest: Rest<Value>) -> Result<bool, Error> {
    let mut left = first;
    for step in rest.chunks(2) {
        let [operator, right] = step else {
            return Err(ErrorKind::MissingArgument.into());
        };
        if !holds(state, left, operator.as_str().unwrap_or_default(), right)? {
            return Ok(false);
        }
        left = right;
    }
    Ok(true)
}

fn holds(
    state: &State<'_, '_>,
    left: &Value,
    operator: &str,
    right: &Value,
) -> Result<bool, Error> {
    for side in [left, right] {
        require_defined(state, side)?;
        note_inspected(side);
    }
    require_comparable(left, right)?;
    Ok(match operator {
        "<" => tests::is_lt(left, right),
        "<=" => tests::is_le(left, right),
        ">" => tests::is_gt(left, right),
        _ => tests::is_ge(left, right),
    })
}

/// Fails where Python knows no order between two values.
pub(super) fn require_comparable(left: &Value, right: &Value) -> Result<(), Error> {
    let kind = |value: &Value| match value.kind() {
        ValueKind::Bool | ValueKind::Number => "a number",
        ValueKind::String => "text",
        ValueKind::Seq | ValueKind::Iterable => "a list",
        ValueKind::None => "null",
        _ => "a map",
    };
    let advice = match [kind(left), kind(right)] {
        [one, other] if one == other && !left.is_none() => return Ok(()),
        ["text", "a number"] | ["a number", "text"] => "; `| int` or `| float` makes text a number",
        _ => "",
    };
    let message = format!("cannot compare {} with {}{advice}", kind(left), kind(right));
    Err(invalid(message))
}
