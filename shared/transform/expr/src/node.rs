//! The bound tree, and its evaluation.

use std::borrow::Cow;
use std::sync::Arc;

use cdm_base::names;
use cdm_clock::Clock;
use cdm_stream::{Batch, Raw, RawKind};

use crate::Fields;
use crate::arithmetic::{self, Arithmetic, Domain};
use crate::compare::Comparison;
use crate::fault::{Fault, Outcome, fault};
use crate::functions::{Call, Function, Prepared};
use crate::shortcut::Shortcut;
use crate::value::{Reading, Value};

#[derive(Debug)]
pub enum Node {
    Constant(Value<'static>),
    Prepared(Box<Prepared>),
    Column(usize, Reading),
    /// A field of an open table that is not among its columns.
    Extra(String),
    /// `row[key]`, where the key differs from record to record.
    Row(Box<Node>, Arc<[(String, Reading)]>),
    /// A member of an object, or an item of a list.
    Part(Box<[Node; 2]>, Reading),
    Negate(Box<Node>, Nulls),
    Not(Box<Node>),
    Empty(Box<Node>),
    /// With the domain that the operands' types ask for, even when their values do not.
    Arithmetic(Arithmetic, Box<[Node; 2]>, Domain, [Nulls; 2]),
    Compare(Comparison, Box<[Node; 2]>, Option<Shortcut>, Nulls),
    All(Vec<Node>),
    Any(Vec<Node>),
    Choose(Box<[Node; 3]>),
    Call(&'static Function, Vec<Node>),
}

/// What an operand that is null or empty text means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nulls {
    /// Zero, as in Java. For `value` and `row[i]`, whose expressions come from CDM.
    Zero,
    /// That the result is unknown, as in SQL. For whatever comes from a named field.
    Unknown,
}

impl Nulls {
    #[inline]
    fn is_unknown(self, value: &Value<'_>) -> bool {
        self == Self::Unknown && matches!(value, Value::Null | Value::Text(_)) && value.is_empty()
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub fields: &'a dyn Fields,
    pub clock: &'a Clock,
}

impl Node {
    #[inline]
    pub fn value<'a>(&'a self, context: &Context<'a>) -> Outcome<Value<'a>> {
        match self {
            Self::Constant(value) => Ok(value.view()),
            Self::Column(column, reading) => Ok(Value::wire(context.fields.column(*column), *reading)),
            _ => self.compute(context).map_err(|fault| self.place(fault)),
        }
    }

    fn compute<'a>(&'a self, context: &Context<'a>) -> Outcome<Value<'a>> {
        match self {
            Self::Constant(_) | Self::Column(..) => self.value(context),
            Self::Prepared(_) => fault!("a compiled argument has no value"),
            Self::Extra(name) => Ok(Value::wire(context.fields.extra(name), Reading::Natural)),
            Self::Row(key, columns) => row_field(key.value(context)?, columns, context.fields),
            Self::Part(pair, reading) => part(pair[0].value(context)?, pair[1].value(context)?, *reading),
            Self::Negate(operand, nulls) => match operand.value(context)?.decoded()? {
                value if nulls.is_unknown(&value) => Ok(Value::Null),
                value => arithmetic::negate(value).map(Value::Number),
            },
            Self::Arithmetic(operator, pair, least, nulls) => {
                let (left, right) = (pair[0].value(context)?.decoded()?, pair[1].value(context)?.decoded()?);
                if nulls[0].is_unknown(&left) || nulls[1].is_unknown(&right) {
                    return Ok(Value::Null);
                }
                operator.apply(left, right, *least).map(Value::Number)
            }
            Self::Choose(parts) => parts[if parts[0].test(context)? { 1 } else { 2 }].value(context),
            Self::Call(function, arguments) => (function.run)(&Call { arguments, context: *context }),
            Self::Not(_) | Self::Empty(_) | Self::Compare(..) | Self::All(_) | Self::Any(_) => {
                self.test(context).map(Value::Bool)
            }
        }
    }

    /// The node's truth, without making a value of it.
    #[inline(always)]
    pub fn test<'a>(&'a self, context: &Context<'a>) -> Outcome<bool> {
        if let Self::Compare(comparison, _, Some(shortcut), _) = self
            && let Some(truth) = shortcut.test(*comparison, context.fields)
        {
            return Ok(truth);
        }
        self.test_in_full(context)
    }

    /// Its truth for each record where shortcuts alone tell it, found a column at a time.
    pub fn sure_truths(&self, batch: &Batch) -> Vec<Option<bool>> {
        let first_that_is = |wanted: bool, operands: &[Node]| {
            let mut truths = vec![Some(!wanted); batch.len()];
            for operand in operands {
                if !truths.contains(&Some(!wanted)) {
                    break;
                }
                for (truth, next) in truths.iter_mut().zip(operand.sure_truths(batch)) {
                    *truth = if *truth == Some(!wanted) { next } else { *truth };
                }
            }
            truths
        };
        match self {
            Self::All(operands) => first_that_is(false, operands),
            Self::Any(operands) => first_that_is(true, operands),
            Self::Not(operand) => operand.sure_truths(batch).into_iter().map(|truth| Some(!truth?)).collect(),
            Self::Compare(comparison, _, Some(shortcut), _) => shortcut.test_each(*comparison, batch),
            _ => vec![None; batch.len()],
        }
    }

    #[inline(never)]
    fn test_in_full<'a>(&'a self, context: &Context<'a>) -> Outcome<bool> {
        let first_that_is = |wanted: bool, operands: &'a [Node]| {
            for operand in operands {
                if operand.test(context)? == wanted {
                    return Ok(wanted);
                }
            }
            Ok(!wanted)
        };
        match self {
            Self::All(operands) => first_that_is(false, operands),
            Self::Any(operands) => first_that_is(true, operands),
            Self::Not(operand) => Ok(!operand.test(context)?),
            Self::Empty(operand) => Ok(operand.value(context)?.is_empty()),
            Self::Compare(comparison, pair, _, nulls) => {
                compare(*comparison, pair, *nulls, context).map_err(|fault| self.place(fault))
            }
            _ => self.value(context)?.truth().map_err(|fault| fault.place("condition", self.first_column())),
        }
    }

    #[cold]
    fn place(&self, fault: Fault) -> Fault {
        let what = match self {
            Self::Call(function, _) => function.name.to_string(),
            Self::Arithmetic(operator, ..) => format!("operator {}", operator.symbol()),
            Self::Compare(comparison, ..) => format!("operator {}", comparison.symbol()),
            Self::Negate(..) => "operator -".to_string(),
            _ => "path".to_string(),
        };
        fault.place(&what, self.first_column())
    }

    pub fn children(&self) -> &[Node] {
        match self {
            Self::Constant(_) | Self::Prepared(_) | Self::Column(..) | Self::Extra(_) => &[],
            Self::Row(only, _) | Self::Negate(only, _) | Self::Not(only) | Self::Empty(only) => {
                std::slice::from_ref(only)
            }
            Self::Part(pair, _) | Self::Arithmetic(_, pair, ..) | Self::Compare(_, pair, ..) => &**pair,
            Self::Choose(parts) => &**parts,
            Self::All(nodes) | Self::Any(nodes) | Self::Call(_, nodes) => nodes,
        }
    }

    pub fn first_column(&self) -> Option<usize> {
        match self {
            Self::Column(column, _) => Some(*column),
            _ => self.children().iter().find_map(Self::first_column),
        }
    }

    pub fn prepared(&self) -> Option<&Prepared> {
        if let Self::Prepared(prepared) = self { Some(prepared) } else { None }
    }

    pub fn constant(&self) -> Option<&Value<'static>> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }
}

#[inline(never)]
fn compare<'a>(
    comparison: Comparison,
    pair: &'a [Node; 2],
    nulls: Nulls,
    context: &Context<'a>,
) -> Outcome<bool> {
    let (left, right) = (pair[0].value(context)?.decoded()?, pair[1].value(context)?);
    // In Java one null is at most another.
    if nulls == Nulls::Unknown && !comparison.is_equality() && left.is_null() {
        return Ok(false);
    }
    comparison.apply(left, right, context.clock.zone)
}

/// The position that a key stands for in an array, as in EL; `None` when it is negative.
pub fn position(key: Value<'_>) -> Outcome<Option<usize>> {
    match key.decoded()? {
        Value::Null => Ok(None),
        Value::Bool(truth) => Ok(Some(truth.into())),
        other => Ok(other.integer()?.try_into().ok()),
    }
}

fn row_field<'a>(
    key: Value<'_>,
    columns: &[(String, Reading)],
    fields: &'a dyn Fields,
) -> Outcome<Value<'a>> {
    let column = match key.decoded()? {
        Value::Text(name) => {
            let column = names::position(&name, columns.iter().map(|(name, _)| name.as_str()));
            match fields.extra(&name) {
                Some(extra) => return Ok(Value::wire(Some(extra), Reading::Natural)),
                None => column.or_else(|| name.parse().ok()),
            }
        }
        other => position(other)?,
    };
    let column = column.filter(|column| *column < columns.len());
    Ok(column.map_or(Value::Null, |column| Value::wire(fields.column(column), columns[column].1)))
}

fn part<'a>(whole: Value<'a>, key: Value<'_>, reading: Reading) -> Outcome<Value<'a>> {
    match whole.decoded()? {
        Value::Null => Ok(Value::Null),
        Value::Wire(Cow::Borrowed(json), _) => child(Raw::trusted(json), key, reading),
        Value::Wire(Cow::Owned(json), _) => child(Raw::trusted(&json), key, reading).map(Value::into_owned),
        Value::Text(_) => fault!("text has no parts; use parseJson(...) if it is JSON"),
        other => fault!("{} has no parts", other.noun()),
    }
}

fn child<'a>(whole: Raw<'a>, key: Value<'_>, reading: Reading) -> Outcome<Value<'a>> {
    let found = if whole.kind() == RawKind::Array {
        position(key)?.and_then(|index| whole.items()?.get(index).copied())
    } else {
        let name = key.into_text()?;
        let mut members = whole.members().unwrap_or_default().into_iter();
        members.rfind(|(known, _)| Some(known.as_str()) == name.as_deref()).map(|(_, value)| value)
    };
    Ok(Value::wire(found, reading))
}
