//! The arguments of filters and methods, which may be given by position or by name.

use super::errors::invalid;
use super::print::require_defined;
use minijinja::value::{Kwargs, Value};
use minijinja::{Error, ErrorKind, State};

/// One argument, which the template may have left out.
#[derive(Default)]
pub(super) struct Argument(pub Option<Value>);

/// Matches `arguments` to the parameters `names`, as Python does.
pub(super) fn bind<const N: usize>(
    arguments: &[Value],
    names: [&str; N],
) -> Result<[Argument; N], Error> {
    let mut bound = std::array::from_fn(|_| Argument::default());
    bind_into(arguments, &names, &mut bound).map(|()| bound)
}

/// [`bind`], with one of `bound` for each of `names`.
pub(super) fn bind_into(
    arguments: &[Value],
    names: &[&str],
    bound: &mut [Argument],
) -> Result<(), Error> {
    let (positional, named) = split(arguments);
    if positional.len() > names.len() {
        return Err(ErrorKind::TooManyArguments.into());
    }
    for (argument, value) in bound.iter_mut().zip(positional) {
        argument.0 = Some(value.clone());
    }
    for (name, value) in named {
        let position = names.iter().position(|it| *it == name);
        let position = position.ok_or_else(|| invalid(format!("there is no argument `{name}`")))?;
        if bound[position].0.replace(value).is_some() {
            return Err(invalid(format!("the argument `{name}` is given twice")));
        }
    }
    Ok(())
}

/// The positional arguments, and the named ones.
pub(super) fn split(arguments: &[Value]) -> (&[Value], Vec<(String, Value)>) {
    let Some((last, positional)) = arguments.split_last().filter(|it| it.0.is_kwargs()) else {
        return (arguments, Vec::new());
    };
    let pairs = last.as_object().and_then(|it| it.try_iter_pairs());
    let named = pairs
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.to_string(), value));
    (positional, named.collect())
}

/// The opposite of [`split`].
pub(super) fn join(mut positional: Vec<Value>, named: Vec<(String, Value)>) -> Vec<Value> {
    if !named.is_empty() {
        positional.push(Kwargs::from_iter(named).into());
    }
    positional
}

pub(super) fn require_all_defined(state: &State<'_, '_>, arguments: &[Value]) -> Result<(), Error> {
    let (positional, named) = split(arguments);
    let mut all = positional
        .iter()
        .chain(named.iter().map(|(_, value)| value));
    all.try_for_each(|value| require_defined(state, value))
}

impl Argument {
    pub(super) fn required(&self) -> Result<&Value, Error> {
        self.0
            .as_ref()
            .ok_or_else(|| ErrorKind::MissingArgument.into())
    }

    /// Null counts as left out, as it does in Python.
    pub(super) fn given(&self) -> Option<&Value> {
        self.0.as_ref().filter(|value| !value.is_none())
    }

    pub(super) fn text(&self) -> Result<&str, Error> {
        let value = self.required()?;
        value
            .as_str()
            .ok_or_else(|| invalid(format!("expected text, not {}", value.kind())))
    }

    pub(super) fn optional_text(&self) -> Result<Option<&str>, Error> {
        self.given().map(|_| self.text()).transpose()
    }

    pub(super) fn number(&self) -> Result<i64, Error> {
        i64::try_from(self.required()?.clone())
    }

    pub(super) fn number_or(&self, default: i64) -> Result<i64, Error> {
        self.given().map_or(Ok(default), |_| self.number())
    }

    /// A width or count, for which a negative number is as good as none. The engine charges for it,
    /// so that it cannot ask for any amount of memory.
    pub(super) fn size_or(&self, state: &State<'_, '_>, default: i64) -> Result<usize, Error> {
        let size = self.number_or(default)?.max(0).unsigned_abs();
        state.consume_fuel(size / 64)?;
        Ok(size as usize)
    }

    pub(super) fn is_true(&self) -> bool {
        self.0.as_ref().is_some_and(Value::is_true)
    }

    /// For a flag that is on unless the template says otherwise.
    pub(super) fn is_false(&self) -> bool {
        self.0.as_ref().is_some_and(|value| !value.is_true())
    }
}
