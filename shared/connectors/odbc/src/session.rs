//! A connection that is set up, and what its driver says of the database.

use std::sync::Arc;

use cdm_base::{Context, Error, Kind, Result};
use cdm_rows::TableName;

use crate::api::codes::*;
use crate::api::{
    self, Binding, CType, Connection, Cursor, Diagnostic, Outcome, Parameter, Pulse, Statement,
};
use crate::catalog::text;
use crate::drivers::{self, Driver};
use crate::product::{self, Product};
use crate::settings::Settings;

/// A small result. NULL is `None`.
pub type Texts = Vec<Vec<Option<String>>>;

pub struct Session {
    pub connection: Connection,
    pub settings: Arc<Settings>,
    pub product: &'static dyn Product,
    quote: String,
    /// The database keeps an unquoted name in upper case.
    pub folds_up: bool,
    pub has_schemas: bool,
    pub has_transactions: bool,
    pub default_schema: Option<String>,
}

fn connect(settings: &Settings, driver: &Driver, pulse: &Arc<Pulse>) -> Result<Connection> {
    if driver.word == "oracle" {
        product::oracle::ask_for_utf8();
    }
    let is_wide = settings.is_wide.unwrap_or(!driver.is_narrow);
    let opened =
        Connection::open(&settings.connection_string(driver)?, is_wide, settings.timeout, pulse.clone())?;
    opened.map_err(|failure| {
        let mut message = settings.scrub(&failure.message);
        if failure.state == "IM002" {
            message += "; name a data source of odbc.ini, or add ?driver=NAME to reach a host";
        }
        // Several drivers give a wrong password or a missing database the state of a server that is down.
        let lasting =
            ["password", "denied", "login failed", "does not exist", "unknown database", "certificate"];
        let is_lasting = lasting.iter().any(|words| message.to_lowercase().contains(words));
        let is_passing = failure.is_temporary() || product::is_unreachable(&failure);
        let kind = if is_passing && !is_lasting { Kind::Temporary } else { Kind::Failed };
        Diagnostic { message, ..failure }.spoken().with_kind(kind)
    })
}

impl Session {
    pub fn open(settings: Arc<Settings>, pulse: Arc<Pulse>) -> Result<Self> {
        let mut connection = connect(&settings, settings.driver(), &pulse)?;
        // Only now does a data source show its driver.
        let driver = drivers::recognise(&connection.info_text(DRIVER_NAME));
        if *settings.driver() == drivers::OTHER
            && (driver.is_narrow || !driver.attributes.is_empty() || driver.word == "oracle")
        {
            drop(connection);
            connection = connect(&settings, driver, &pulse)?;
        }
        let name = if settings.is_generic { String::new() } else { connection.info_text(DBMS_NAME) };
        let mut session = Self {
            product: product::named(&name, &connection.info_text(DBMS_VER)),
            quote: connection.info_text(IDENTIFIER_QUOTE_CHAR).trim().into(),
            folds_up: connection.info_choice(IDENTIFIER_CASE) == IC_UPPER,
            has_schemas: connection.info_mask(SCHEMA_USAGE) != 0,
            has_transactions: connection.info_choice(TXN_CAPABLE) != TC_NONE,
            default_schema: None,
            connection,
            settings,
        };
        for statement in session.product.set_up() {
            session.execute(statement).map_err(Diagnostic::spoken).context("setting up the session")?;
        }
        session.set_zone()?;
        session.default_schema = session.product.default_schema(&session)?;
        Ok(session)
    }

    pub fn set_zone(&self) -> Result<()> {
        let set = self.settings.zone.get().and_then(|&(zone, has_sql)| self.product.set_zone(zone, has_sql));
        let Some(set) = set else { return Ok(()) };
        self.execute(&set)
            .map_err(Diagnostic::spoken)
            .context("the server does not take --zone; give an offset such as +08:00")
    }

    pub fn statement(&self) -> Outcome<Statement<'_>> {
        Statement::new(&self.connection).map_err(|failure| self.product.classify(failure))
    }

    pub fn execute(&self, sql: &str) -> Outcome<()> {
        let mut statement = self.statement()?;
        statement.run(sql).map_err(|failure| self.product.classify(failure))?;
        self.finish(statement)
    }

    /// Waits for all that a statement does.
    pub fn finish(&self, mut statement: Statement<'_>) -> Outcome<()> {
        if self.product.has_more_results() {
            statement.drain().map_err(|failure| self.product.classify(failure))?;
        }
        Ok(())
    }

    /// Starts a query, or changes rows. Only a statement with parameters has arrays of them.
    pub fn start(&self, sql: &str, parameters: &[Parameter]) -> Outcome<Statement<'_>> {
        self.statement()?.execute(sql, parameters).map_err(|failure| self.product.classify(failure))
    }

    pub fn text_type(&self) -> CType {
        if self.connection.is_wide { CType::Wide } else { CType::Narrow }
    }

    /// A small query, whose markers take `arguments`.
    pub fn query(&self, sql: &str, arguments: &[&str]) -> Outcome<Texts> {
        self.texts(self.start(sql, &self.arguments(arguments))?)
    }

    pub fn arguments(&self, arguments: &[&str]) -> Vec<Parameter> {
        let is_wide = self.connection.is_wide;
        let parameter = |argument: &&str| {
            let mut parameter =
                Parameter::new(self.text_type(), Binding::of(if is_wide { WVARCHAR } else { VARCHAR }));
            parameter.push(|out| api::push_text(out, argument, is_wide));
            parameter
        };
        arguments.iter().map(parameter).collect()
    }

    pub fn value(&self, sql: &str, arguments: &[&str]) -> Outcome<Option<String>> {
        Ok(self.query(sql, arguments)?.into_iter().flatten().next().flatten())
    }

    /// The first column of one of the product's queries, which take a schema and a table.
    pub fn about(&self, sql: Option<&str>, name: &TableName) -> Result<Vec<String>> {
        let Some(sql) = sql else { return Ok(Vec::new()) };
        let rows = self.query(sql, &[name.schema.as_deref().unwrap_or("main"), &name.name]);
        Ok(rows.map_err(Diagnostic::spoken)?.into_iter().filter_map(|row| row.into_iter().next()?).collect())
    }

    /// The same, where the query gives schemas and tables.
    pub fn names_about(&self, sql: &str, name: &TableName) -> Result<Vec<TableName>> {
        let rows = self.query(sql, &[name.schema.as_deref().unwrap_or_default(), &name.name]);
        let named = |row: &Vec<_>| TableName { schema: Some(text(row, 0).into()), name: text(row, 1).into() };
        Ok(rows.map_err(Diagnostic::spoken)?.iter().map(named).collect())
    }

    pub fn counts(&self, sql: &str) -> Result<Vec<u64>> {
        let number = |text: Option<String>| text.unwrap_or_default().trim().parse().map_err(Error::from);
        self.query(sql, &[])?.into_iter().flatten().map(number).collect()
    }

    /// `from` may end in a WHERE clause.
    pub fn has_row(&self, from: &str) -> Result<bool> {
        let statement = self.start(&self.product.first_row(from), &[])?;
        Ok(Cursor::by_rows(statement, []).advance()?)
    }

    pub fn texts(&self, statement: Statement<'_>) -> Outcome<Texts> {
        let width = usize::from(statement.width()?);
        let (mut cursor, mut rows) = (Cursor::by_rows(statement, vec![self.text_type(); width]), Vec::new());
        let text = |bytes: &[u8]| match self.connection.is_wide {
            true => String::from_utf16_lossy(&api::utf16_units(bytes).collect::<Vec<_>>()),
            false => String::from_utf8_lossy(bytes).into(),
        };
        while cursor.advance().map_err(|failure| self.product.classify(failure))? {
            rows.push((0..width).map(|at| cursor.cell(at).map(text)).collect());
        }
        Ok(rows)
    }

    pub fn quote(&self, name: &str) -> String {
        let quote = if self.quote.is_empty() { "\"" } else { &self.quote };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    pub fn table(&self, name: &TableName) -> String {
        name.schema.iter().chain([&name.name]).map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// How the database would keep a name that is typed without quotes, if it can be typed so.
    pub fn folded(&self, name: &str) -> String {
        let is_plain = name.starts_with(char::is_alphabetic)
            && name.chars().all(|next| next.is_alphanumeric() || "_$#".contains(next));
        if self.folds_up && is_plain { name.to_ascii_uppercase() } else { name.into() }
    }
}
