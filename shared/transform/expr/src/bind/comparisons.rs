//! Does once, for a comparison with a constant, what would else be done for each record.

use cdm_stream::{Type, json, special};

use super::{Binder, Binding, Bound};
use crate::compare::{Comparison, moment_of};
use crate::decimal::{Decimal, Small};
use crate::functions;
use crate::node::{Node, Nulls};
use crate::shortcut::{SHORT_NUMBER, Shortcut};
use crate::syntax::Misplaced;
use crate::value::{Reading, Value};

impl Binder<'_> {
    pub(super) fn comparison(
        &self,
        comparison: Comparison,
        [left, right]: [Bound; 2],
        nulls: Nulls,
    ) -> Binding<Node> {
        let [right, left] = adapt(comparison, [right, left])?;
        let [left, right] = adapt(comparison, [left, right])?;
        let shortcut = shortcut(comparison, &left.node, &right.node);
        Ok(Node::Compare(comparison, Box::new([left.node, right.node]), shortcut, nulls))
    }

    /// `field in (constants)` as a run of comparisons. Gives the arguments back if it is anything else.
    pub(super) fn membership(&self, mut arguments: Vec<Bound>) -> Binding<Result<Node, Vec<Bound>>> {
        let is_scalar = |option: &Bound| !matches!(option.node.constant(), None | Some(Value::Wire(..)));
        let (&Node::Column(position, reading), true) =
            (&arguments[0].node, arguments[1..].iter().all(is_scalar))
        else {
            return Ok(Err(arguments));
        };
        let Bound { typing, span, .. } = arguments.remove(0);
        let field =
            || Bound { node: Node::Column(position, reading), typing: typing.clone(), span: span.clone() };
        let tests = arguments
            .into_iter()
            .map(|option| self.comparison(Comparison::Equal, [field(), option], Nulls::Unknown));
        Ok(Ok(Node::Any(tests.collect::<Binding<_>>()?)))
    }
}

/// Reads constant text as the type of what it is compared with.
fn adapt(comparison: Comparison, [mut subject, mut constant]: [Bound; 2]) -> Binding<[Bound; 2]> {
    if subject.is_temporal() && constant.is_number() {
        let message = "a number cannot be compared with a date or time; quote one, as in \"2024-03-01\"";
        return Err(Misplaced::new(&constant.span, message));
    }
    let (Some(kind), Some(text)) = (&subject.typing.kind, constant.constant_text()) else {
        return Ok([subject, constant]);
    };
    if subject.is_temporal() && comparison.is_equality() && special::order(text).is_some() {
        return Ok([subject, constant]);
    }
    let moment = (subject.is_temporal() && !text.is_empty()).then(|| moment_of(text));
    let is_foreign = match kind {
        Type::Bool => !text.eq_ignore_ascii_case("true") && !text.eq_ignore_ascii_case("false"),
        _ if kind.is_number() => Decimal::parse(text).is_none(),
        _ => matches!(moment, Some(Err(_))),
    };
    // A column whose type is a guess may well hold "n/a".
    if is_foreign && subject.typing.is_guessed && comparison.is_equality() {
        subject.node = Node::Call(functions::built_in("CHAR"), vec![subject.node]);
    } else if let Some(moment) = moment {
        let moment = moment.map_err(|fault| Misplaced::new(&constant.span, fault.reason()))?;
        constant.node = Node::Constant(Value::Moment(moment));
    } else if *kind == Type::Uuid {
        constant.node = Node::Constant(text.to_ascii_lowercase().into());
    }
    Ok([subject, constant])
}

fn shortcut(comparison: Comparison, left: &Node, right: &Node) -> Option<Shortcut> {
    let &Node::Column(column, reading) = left else { return None };
    match right.constant()? {
        Value::Number(number) => {
            let digits = Some(number.exact().ok()?.text()).filter(|digits| digits.len() <= SHORT_NUMBER)?;
            Some(Shortcut::Number(column, Small::parse(&digits)?))
        }
        Value::Text(text) if comparison.is_equality() && reading == Reading::Natural => {
            let quoted = json::quote(text);
            (!quoted.contains('\\')).then_some(Shortcut::SameText(column, quoted))
        }
        _ => None,
    }
}
