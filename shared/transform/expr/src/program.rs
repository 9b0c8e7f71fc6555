//! An expression as it was typed, and as it runs on one table.

use cdm_base::Result;
use cdm_clock::{Clock, Moment};
use cdm_stream::{Batch, Begin, Column, Raw, Record, Table, Type, json};

use crate::bind::{self, Typing};
use crate::fault::{Fault, Outcome};
use crate::functions::key_digest;
use crate::node::{Context, Node};
use crate::syntax::{self, Form, Misplaced, Syntax};
use crate::value::{Number, Reading, Value};

/// A record's fields, by the positions of the table that a program was bound to.
pub trait Fields {
    /// `None` when the field is missing.
    fn column(&self, position: usize) -> Option<Raw<'_>>;
    /// A field that is not among the columns.
    fn extra(&self, name: &str) -> Option<Raw<'_>>;
}

impl Fields for Record<'_> {
    #[inline]
    fn column(&self, position: usize) -> Option<Raw<'_>> {
        self.get(position)
    }

    fn extra(&self, name: &str) -> Option<Raw<'_>> {
        self.extras().find(|(known, _)| *known == name).map(|(_, value)| value)
    }
}

/// What the names and macros of an expression refer to.
#[derive(Debug, Clone, Copy)]
pub struct Scope<'a> {
    pub table: &'a Table,
    /// The column that `value` stands for. Without one, `value` is a field's name like any other.
    pub value: Option<usize>,
    pub clock: &'a Clock,
}

/// An expression that is free of every mistake that shows without a table.
#[derive(Debug, Clone)]
pub struct Expression {
    text: String,
    tree: Syntax,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self> {
        Self::checked(text, syntax::parse_expression(text))
    }

    /// Parses text with macros and `#{expression}` in it. One expression alone keeps its type.
    pub fn parse_template(text: &str) -> Result<Self> {
        Self::checked(text, syntax::parse_template(text))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds the keys of its pseudonyms to `begin.pipeline`. Under another key a change would miss its row.
    pub fn note_keys(&self, begin: &mut Begin) {
        note_keys(&self.tree, begin);
    }

    fn checked(text: &str, tree: Result<Syntax, Misplaced>) -> Result<Self> {
        let tree = tree.and_then(|tree| bind::check(&tree).map(|()| tree));
        Ok(Self { tree: tree.map_err(|mistake| mistake.render(text))?, text: text.into() })
    }

    /// Resolves names and macros. The files that the expression looks things up in are read here,
    /// once for the process.
    pub fn bind(&self, scope: Scope<'_>) -> Result<Program> {
        let bound = bind::bind(&self.tree, scope).map_err(|mistake| mistake.render(&self.text))?;
        let kind = bound.typing.kind.clone().unwrap_or(Type::TEXT);
        let mut unsampled = Vec::new();
        other_fields(&bound.node, &mut unsampled);
        unsampled.retain(|name| has_bare_name(&self.tree, name));
        Ok(Program { root: bound.node, unsampled, kind, typing: bound.typing, clock: *scope.clock })
    }

    /// Like [`bind`](Self::bind), and refuses an expression that cannot be true or false.
    pub fn bind_condition(&self, scope: Scope<'_>) -> Result<Program> {
        let program = self.bind(scope)?;
        let is_condition = match program.kind {
            Type::Bool | Type::Json | Type::Bson => true,
            // Quoting a whole condition is a slip, and would filter out everything.
            Type::String(_) => program.root.constant().is_none(),
            _ => false,
        };
        if !is_condition {
            let message = format!("this gives a value of type {}, not true or false", program.kind);
            return Err(Misplaced::new(&self.tree.span, message).render(&self.text));
        }
        Ok(program)
    }
}

fn note_keys(tree: &Syntax, begin: &mut Begin) {
    if matches!(tree.form, Form::Call(function) if function.name == "hmacSha256")
        && let Some(Form::Text(variable)) = tree.children.get(1).map(|argument| &argument.form)
        && let Some(digest) = key_digest(variable)
    {
        begin.add_stage(&digest);
    }
    tree.children.iter().for_each(|child| note_keys(child, begin));
}

fn other_fields(node: &Node, names: &mut Vec<String>) {
    match node {
        Node::Extra(name) => names.push(name.clone()),
        _ => node.children().iter().for_each(|child| other_fields(child, names)),
    }
}

fn has_bare_name(tree: &Syntax, name: &str) -> bool {
    matches!(&tree.form, Form::Name(own) if own == name)
        || tree.children.iter().any(|child| has_bare_name(child, name))
}

/// An expression that is bound to a table.
#[derive(Debug)]
pub struct Program {
    root: Node,
    unsampled: Vec<String>,
    kind: Type,
    typing: Typing,
    clock: Clock,
}

impl Program {
    /// The bare names that are no columns of an open table: fields of later records, or typos.
    pub fn unsampled_names(&self) -> &[String] {
        &self.unsampled
    }

    /// The positions of the columns that it reads; `None` if it chooses among them for each record.
    pub fn columns_read(&self) -> Option<Vec<usize>> {
        let (mut columns, mut nodes) = (Vec::new(), vec![&self.root]);
        while let Some(node) = nodes.pop() {
            match node {
                Node::Row(..) => return None,
                Node::Column(position, ..) => columns.push(*position),
                _ => nodes.extend(node.children()),
            }
        }
        Some(columns)
    }

    /// Whether it computes its result from this column alone, so that equal values give equal results.
    pub fn is_function_of(&self, column: usize) -> bool {
        let mut nodes = vec![&self.root];
        while let Some(node) = nodes.pop() {
            match node {
                Node::Row(..) | Node::Extra(_) => return false,
                Node::Column(position, _) if *position != column => return false,
                Node::Call(function, _) if function.is_volatile => return false,
                _ => nodes.extend(node.children()),
            }
        }
        true
    }

    /// A column that holds the results. It is `guessed` if its type follows from one that is.
    pub fn column(&self, name: impl Into<String>) -> Column {
        Column { guessed: self.typing.is_guessed, ..Column::new(name, self.kind.clone()) }
    }

    /// Whether the expression is true of a record. Null is not.
    #[inline]
    pub fn test(&self, fields: &impl Fields) -> Result<bool, Fault> {
        self.root.test(&Context { fields, clock: &self.clock })
    }

    /// What [`test`](Self::test) would give for each record, where that is quick to tell.
    pub fn sure_truths(&self, batch: &Batch) -> Vec<Option<bool>> {
        self.root.sure_truths(batch)
    }

    /// Appends the result as JSON of the [`column`](Self::column)'s type; after a fault, nothing.
    /// A field that is merely passed on keeps its bytes, and a missing one gives null.
    #[inline]
    pub fn push_json(&self, fields: &impl Fields, out: &mut String) -> Result<(), Fault> {
        let value = self.root.value(&Context { fields, clock: &self.clock })?;
        self.push(value, out).map_err(|fault| fault.place("result", self.root.first_column()))
    }

    /// Branches and text operands can give a value of another kind than the column has.
    fn push(&self, value: Value<'_>, out: &mut String) -> Outcome<()> {
        match (&self.kind, value) {
            (_, value @ (Value::Null | Value::Text(_))) => value.push_json(out),
            (_, value) if matches!(self.root, Node::Column(..) | Node::Part(..)) => value.push_json(out),
            (Type::String(_), Value::Wire(json, _)) if json.starts_with('"') => {
                out.push_str(&json);
                Ok(())
            }
            (Type::String(_), value) => {
                match value.into_text()? {
                    Some(text) => json::push_string(out, &text),
                    None => out.push_str("null"),
                }
                Ok(())
            }
            (Type::Timestamp, value @ (Value::Wire(_, Reading::Date) | Value::Moment(Moment::Date(_)))) => {
                match value.decoded()? {
                    Value::Moment(Moment::Date(date)) => Value::Moment(Moment::Timestamp(date.into())),
                    other => other,
                }
                .push_json(out)
            }
            (Type::Decimal(_), value @ (Value::Wire(_, Reading::Double) | Value::Number(_))) => {
                match value.decoded()? {
                    Value::Number(number) => Value::Number(Number::Decimal(number.exact()?)),
                    other => other,
                }
                .push_json(out)
            }
            (Type::Float64, Value::Number(number @ Number::Decimal(_))) if !self.typing.is_guessed => {
                let digits = number.exact()?.text();
                let double = cdm_stream::Value::parse(digits.into(), &self.kind).map_err(Fault::new)?;
                double.push_json(out);
                Ok(())
            }
            (_, value) => value.push_json(out),
        }
    }
}
