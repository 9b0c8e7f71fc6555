//! The converters as typed, and what each does to a table.

use cdm_base::{Context, Result, usage};
use cdm_expr::Expression;
use cdm_stream::Column;
use cdm_transform::{Conversion, Planner, Snapshot, Subject, split_assignment};

use crate::edit::Edit;
use crate::mask::Mask;

pub enum Action {
    Mask(Mask),
    Edit(Edit),
    Expression(Expression),
}

pub struct Converter {
    pub flag: &'static str,
    fields: String,
    pub action: Action,
}

impl Converter {
    pub fn parse(flag: &'static str, values: &[String]) -> Result<Self> {
        let mut fields = values[0].clone();
        let action = match (flag, values) {
            ("mask", [text]) => {
                let mask;
                (fields, mask) = split_assignment(text, "--mask COL=KEEP_START,KEEP_END[,CHAR]")?;
                Action::Mask(Mask::parse(&mask)?)
            }
            ("expr", [text]) => {
                let expression;
                (fields, expression) = split_assignment(text, "--expr COL=EXPRESSION")?;
                Action::Expression(
                    Expression::parse(&expression).with_context(|| format!("--expr {fields}"))?,
                )
            }
            ("replace", [_, old, new]) => Action::Edit(Edit::Replace { old: old.clone(), new: new.clone() }),
            ("trim", _) => Action::Edit(Edit::Trim),
            ("reverse", _) => Action::Edit(Edit::Reverse),
            ("strip-newlines", _) => Action::Edit(Edit::StripNewlines),
            _ => unreachable!("clap has checked the flags and the number of their values"),
        };
        Ok(Self { flag, fields, action })
    }

    pub fn plan(&self, planner: &mut Planner<'_>) -> Result<()> {
        match &self.action {
            Action::Mask(mask) => {
                planner.convert(&self.fields, |_, target| Ok(Some(mask.conversion(target.column).hiding())))
            }
            Action::Edit(Edit::Replace { old, new }) => {
                let expand = |text| planner.context.expand(text, planner.table());
                let (old, new) = (expand(old)?, expand(new)?);
                if old.is_empty() {
                    usage!("OLD is empty; to fill in empty values use --expr");
                }
                let edit = Edit::Replace { old, new };
                planner.convert(&self.fields, |_, target| edit.conversion(&target))
            }
            Action::Edit(edit) => planner.convert(&self.fields, |_, target| edit.conversion(&target)),
            Action::Expression(expression) => plan_expression(planner, &self.fields, expression),
        }
    }
}

fn plan_expression(planner: &mut Planner<'_>, fields: &str, expression: &Expression) -> Result<()> {
    let snapshot = Snapshot::of(planner);
    planner.convert(fields, |planner, target| {
        let formula =
            snapshot.bind(planner, expression, target.index.map_or(Subject::Other, Subject::Column))?;
        let Column { kind, guessed, nullable, .. } = formula.column(&target.column.name);
        let column =
            Column { kind, guessed, nullable: nullable || target.column.nullable, ..target.column.clone() };
        let inputs = formula.inputs.clone();
        let is_remembered = target.index.is_some_and(|index| formula.is_function_of(index));
        let conversion =
            Conversion::new(column, move |work, value, out| formula.push_json(work, Some(value), out));
        let text = expression.text();
        let keeps_apart =
            is_a_digest(text) || target.column.kind.integer_range().is_some() && is_a_shift(text);
        Ok(Some(conversion.hiding().reading(inputs).keeping_apart(keeps_apart).remembered(is_remembered)))
    })
}

/// Whether the expression adds a whole number to `value`, or takes one from it.
fn is_a_shift(text: &str) -> bool {
    let offset = text.trim().strip_prefix("value").and_then(|rest| rest.trim().strip_prefix(['+', '-']));
    offset.is_some_and(|offset| offset.trim().parse::<i64>().is_ok())
}

/// Whether the expression is one call, of a hash function on `value`.
fn is_a_digest(text: &str) -> bool {
    let Some((function, rest)) = text.trim().split_once('(') else { return false };
    let Some(arguments) = rest.strip_suffix(')').filter(|arguments| !arguments.contains(')')) else {
        return false;
    };
    ["md5", "sha1", "sha256", "hmacSha256"].contains(&function.trim())
        && arguments.split(',').next().map(str::trim) == Some("value")
}
