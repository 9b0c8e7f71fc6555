//! Takes apart what SHOW CREATE TABLE prints. The catalog's own tables lack half of it, and differ by version.

use std::collections::HashMap;

use cdm_schema::tokens::{self, Kind, Token, Words};
use cdm_schema::{
    Check, ColumnDefinition, Expr, ForeignKey, Generated, Index, IndexKind, Labels, Name, Op, Part, Sql,
    TableDefinition,
};
use cdm_stream::Table;

use super::grammar::{SYNTAX, grammar};
use super::{KEY_COLUMN, partitions};
use crate::session::literal;
use crate::types::{self, Spelling};

struct Parser<'a> {
    text: &'a str,
    fields: &'a Table,
    names: Vec<&'a str>,
    /// The columns whose collation ignores case.
    loose: Vec<&'a str>,
    /// What each of cdm's hidden columns stands for.
    key_columns: HashMap<String, Sql>,
    table: TableDefinition,
}

/// `fields` are the table's columns as the stream has them.
pub fn parse(text: &str, name: Name, fields: &Table, home: &str, is_mariadb: bool) -> TableDefinition {
    let tokens = tokens::split(text, SYNTAX);
    let (inside, rest) = tokens::group(&tokens).unwrap_or_default();
    let items = tokens::items(inside);
    let names: Vec<String> = items
        .iter()
        .filter(|item| item[0].kind == Kind::QuotedName)
        .filter_map(|item| item[0].name())
        .collect();
    let is_loose =
        |field: &&cdm_stream::Column| types::native(field).is_some_and(|native| native.ends_with("_ci"));
    let mut parser = Parser {
        text,
        fields,
        names: names.iter().map(String::as_str).collect(),
        loose: fields.columns.iter().filter(is_loose).map(|field| &*field.name).collect(),
        key_columns: HashMap::new(),
        table: TableDefinition { name, stream_name: fields.name.clone(), ..TableDefinition::default() },
    };
    let own_collation =
        tokens::after(rest, "collate =").and_then(|rest| rest.first()).map(|token| token.text);
    for item in items {
        let (name, body) = match item {
            [first, name, body @ ..] if first.is("constraint") => (name.name().unwrap_or_default(), body),
            _ => (String::new(), item),
        };
        if item[0].kind == Kind::QuotedName {
            parser.column(item, own_collation.filter(|_| !is_mariadb));
        } else if tokens::starts_with(body, "foreign key") {
            parser.foreign_key(name, body, home);
        } else if tokens::starts_with(body, "check") {
            parser.check(name, body, None);
        } else if tokens::find(&body[..body.len().min(2)], "key").is_some() {
            parser.index(body);
        } else {
            parser.table.clauses.push(parser.span(item).into());
        }
    }
    let start =
        inside.last().map_or(0, |last| last.end() + text[last.end()..].find(')').map_or(0, |at| at + 1));
    let partitions = tokens::find(rest, "partition by").map(|at| &rest[at..]);
    let end =
        partitions.and_then(|tokens| text[..tokens[0].start].rfind('\n')).unwrap_or(text.len()).max(start);
    let mut table = parser.table;
    for column in &mut table.columns {
        let leads = |index: &Index| index.parts.first().and_then(Part::column) == Some(&column.name);
        column.counts_by_group =
            fields.columns.iter().any(|field| field.auto_increment && field.name == column.name)
                && !table.indexes.iter().any(leads);
    }
    table.options = text[start..end].trim().into();
    // The counter is the stream's, which reads it later.
    if let Some(at) = tokens::find(rest, "auto_increment =") {
        table.options = table.options.replacen(
            &format!(" {}", tokens::span(text, &rest[at..rest.len().min(at + 3)])),
            "",
            1,
        );
    }
    table.comment =
        tokens::after(rest, "comment =").and_then(|rest| rest.first()).map(|comment| comment.string(SYNTAX));
    table.partitioning = partitions.map(|tokens| partitions::parse(text, tokens));
    table
}

/// A column's text with another type at its start.
pub fn with_type(text: &str, sql_type: &str) -> String {
    let tokens = tokens::split(text, SYNTAX);
    let mut rest = tokens.get(1..).unwrap_or_default();
    if tokens::starts_with(rest, "(") {
        rest = tokens::group(rest).unwrap_or_default().1;
    }
    let words = rest.iter().take_while(|token| token.is("unsigned") || token.is("zerofill")).count();
    let end = tokens.get((tokens.len() - rest.len() + words).saturating_sub(1)).map_or(0, Token::end);
    format!("{}{}", Spelling::parse(sql_type).map_or(sql_type, |spelling| spelling.bare), &text[end..])
}

fn text_of(digits: &str) -> Option<String> {
    String::from_utf8(hex::decode(digits).ok()?).ok()
}

impl<'a> Parser<'a> {
    /// With the end of a version comment that the last token is in.
    fn span(&self, tokens: &[Token<'_>]) -> &'a str {
        let Some((first, last)) = tokens.first().zip(tokens.last()) else { return "" };
        let closing = if self.text[last.end()..].starts_with(" */") { 3 } else { 0 };
        &self.text[first.start..last.end() + closing]
    }

    fn sql(&self, tokens: &[Token<'_>]) -> Sql {
        let text = tokens::span(self.text, tokens);
        let words = Words::of(text);
        let sql = grammar(self.loose.iter().any(|name| words.has(name))).parse(text, &self.names);
        // The server has printed bytes that are no text.
        Sql { tree: sql.tree.filter(|_| !text.contains('\u{fffd}')), ..sql }
    }

    fn column(&mut self, item: &[Token<'_>], own_collation: Option<&str>) {
        let (name, rest) = (item[0].name().unwrap_or_default(), &item[1..]);
        let generated = tokens::after(rest, "generated always as")
            .filter(|rest| tokens::starts_with(rest, "("))
            .and_then(tokens::group);
        let generated = generated.map(|(inside, after)| Generated {
            sql: self.sql(inside),
            is_stored: tokens::starts_with(after, "stored"),
        });
        if let Some(generated) = generated.as_ref().filter(|_| name.starts_with(KEY_COLUMN)) {
            self.key_columns.insert(name, generated.sql.clone());
            return;
        }
        let field = self.fields.columns.iter().find(|field| field.name == name);
        let spelling = field.and_then(types::native).and_then(Spelling::parse);
        let mut text = self.span(rest).to_string();
        let labels = spelling.as_ref().filter(|spelling| !spelling.members.is_empty()).map(|spelling| {
            // The statement has `?` for a character that the catalog cannot hold.
            text = with_type(&text, spelling.bare);
            Labels { values: spelling.members.clone(), is_set: spelling.name == "set" }
        });
        // MySQL prints a collation that the column only inherits, and would then show it as the column's own.
        if let Some(collation) = own_collation.filter(|_| tokens::find(rest, "character set").is_none()) {
            text = text.replacen(&format!(" COLLATE {collation}"), "", 1);
        }
        let default = tokens::after(rest, "default").map(|value| {
            let ends = [
                "on update",
                "comment",
                "check",
                "invisible",
                "auto_increment",
                "without system",
                "column_format",
            ];
            self.sql(
                &value[..ends
                    .iter()
                    .filter_map(|words| tokens::find(value, words))
                    .min()
                    .unwrap_or(value.len())],
            )
        });
        let mut default = default.filter(|sql| !sql.text.starts_with("nextval("));
        if let Some(Sql { tree: Some(Expr::Text(time)), .. }) =
            default.as_mut().filter(|_| tokens::starts_with(rest, "timestamp"))
        {
            time.push_str("+00:00");
        }
        if let Some(sql) = &mut default {
            let is_utf8 =
                spelling.as_ref().and_then(|own| own.collation).is_some_and(|name| name.starts_with("utf8"));
            sql.tree = match (sql.text.trim_matches(['(', ')']), sql.tree.take()) {
                ("json_array", _) => Some(Expr::Text("[]".into())),
                ("json_object", _) => Some(Expr::Text("{}".into())),
                // MySQL prints text that has an emoji in hex.
                (_, Some(Expr::Bytes(hex))) if is_utf8 => text_of(&hex).map(Expr::Text),
                (_, tree) => tree,
            };
        }
        let nullable = tokens::find(rest, "not null").is_none();
        // Even in strict mode, an insert that leaves such an ENUM out gets its first member.
        let implied = labels
            .as_ref()
            .filter(|labels| !labels.is_set && !nullable && default.is_none() && generated.is_none())
            .map(|labels| Sql {
                text: literal(&labels.values[0]),
                tree: Some(Expr::Text(labels.values[0].clone())),
            });
        if let Some(check) = tokens::find(rest, "check (") {
            self.check(String::new(), &rest[check..], Some(&name));
        }
        self.table.columns.push(ColumnDefinition {
            nullable,
            text: Some(text).filter(|text| !text.contains('\u{fffd}')),
            is_default_implied: implied.is_some(),
            default: default.or(implied),
            generated,
            on_update: tokens::find(rest, "on update").is_some(),
            ignores_case: labels.is_none() && self.loose.contains(&&*name),
            is_unsigned: tokens::find(rest, "unsigned").is_some(),
            is_invisible: tokens::find(rest, "invisible").is_some(),
            labels,
            name,
            ..ColumnDefinition::default()
        });
    }

    fn check(&mut self, name: String, body: &[Token<'_>], of_column: Option<&str>) {
        let (inside, after) = tokens::group(body).unwrap_or_default();
        let sql = self.sql(inside);
        // This is how MariaDB spells the type JSON.
        let is_type = of_column
            .is_some_and(|name| sql.tree == Some(Expr::Call(Op::IsJson, vec![Expr::Column(name.into())])));
        if !is_type {
            let (text, is_unchecked) = (self.span(body).into(), tokens::starts_with(after, "not enforced"));
            self.table.checks.push(Check {
                name,
                sql,
                of_column: of_column.map(String::from),
                is_unchecked,
                text,
            });
        }
    }

    fn index(&mut self, body: &[Token<'_>]) {
        let kinds = [
            ("primary", IndexKind::Primary),
            ("unique", IndexKind::Unique),
            ("fulltext", IndexKind::FullText),
            ("key", IndexKind::Plain),
        ];
        let kind =
            kinds.iter().find(|(word, _)| body[0].is(word)).map_or(IndexKind::Other, |(_, kind)| *kind);
        let name = body
            .iter()
            .take(3)
            .take_while(|token| !token.is("("))
            .find(|token| token.kind == Kind::QuotedName)
            .and_then(Token::name);
        let mut index =
            Index { name: name.unwrap_or_default(), kind, text: self.span(body).into(), ..Index::default() };
        index.is_constraint = index.is_unique();
        for item in tokens::items(tokens::group(body).unwrap_or_default().0) {
            let (inside, _) = tokens::group(item).unwrap_or_default();
            let mut part = match item[0].name() {
                Some(name) => match self.key_columns.get(&name) {
                    Some(sql) => {
                        index.text.clear();
                        Part { sql: sql.clone(), ..Part::default() }
                    }
                    None => Part {
                        prefix: inside.first().and_then(|length| length.text.parse().ok()),
                        ..Part::of_column(&name)
                    },
                },
                None => Part { sql: self.sql(inside), ..Part::default() },
            };
            part.descending = item.last().is_some_and(|last| last.is("desc"));
            index.parts.push(part);
        }
        self.table.indexes.push(index);
    }

    fn foreign_key(&mut self, name: String, body: &[Token<'_>], home: &str) {
        let parent = match tokens::after(body, "references").unwrap_or_default() {
            [schema, dot, table, ..] if dot.is(".") => {
                Name::new(&schema.name().unwrap_or_default(), &table.name().unwrap_or_default(), home)
            }
            [table, ..] => Name { name: table.name().unwrap_or_default(), ..self.table.name.clone() },
            [] => return,
        };
        self.table.foreign_keys.push(ForeignKey {
            name,
            parent,
            text: self.span(body).into(),
            ..ForeignKey::parse(body)
        });
    }
}
