//! One connection.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use cdm_base::{Context, Error, Result};
use cdm_sql::ahead::{Ahead, Rows};
use cdm_sql::{Connection, Destination, Fault};
use mysql::prelude::Queryable;
use mysql::{Conn, Row};

use crate::batch;
use crate::catalog::Referrers;
use crate::errors::{self, HARMLESS_WARNINGS};
use crate::lenient::TRUNCATED;
use crate::settings::Settings;
use crate::tokens::Quoting;
use crate::watchdog::Watchdog;
use crate::zone::SessionZone;

const YEAR_SECONDS: u32 = 31_536_000;
/// The most that a packet can hold.
const LONGEST_VALUE: u32 = 1 << 30;
const STRICT_MODES: [&str; 3] = ["STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO", "NO_ENGINE_SUBSTITUTION"];
/// These decide what a user's SQL means, and stay as the server has them.
const SYNTAX_MODES: [&str; 5] =
    ["ANSI_QUOTES", "PIPES_AS_CONCAT", "HIGH_NOT_PRECEDENCE", "IGNORE_SPACE", "NO_UNSIGNED_SUBTRACTION"];

pub struct Session {
    pub connection: Conn,
    pub watchdog: Watchdog,
    pub settings: Settings,
    pub is_mariadb: bool,
    version: (u16, u16, u16),
    pub collations: HashSet<String>,
    /// The columns of a `--query` whose sets have characters that Unicode lacks.
    pub results_with_gaps: HashSet<String>,
    pub max_packet: usize,
    /// Without this, a TIMESTAMP that is NOT NULL sets itself to the time of each change.
    pub has_plain_timestamps: bool,
    pub zone: Arc<SessionZone>,
    /// How the server's own clients quote.
    pub quoting: Quoting,
    /// While it is `Some`, it counts the warnings of a cut value, which are then no refusals.
    pub truncations: Option<u64>,
    pub log: crate::changes::Log,
    /// Single statements that go ahead of the next request.
    pub deferred: Vec<String>,
    pub ahead: Ahead,
    pub referrers: Referrers,
    /// By table, the keys that InnoDB lists as cascading from it, if the account may see that. Read before the first delete.
    pub cascades: Option<Option<HashMap<String, usize>>>,
    spare: Option<Box<Session>>,
}

/// A string constant, under this session's `sql_mode`.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\0"))
}

impl Session {
    pub fn open(settings: &Settings) -> Result<Self> {
        Self::start(settings).context("connecting")
    }

    /// A second connection, for a statement that would end this one's transaction or begin its snapshot.
    pub fn spare(&mut self) -> Result<&mut Self> {
        let spare = match self.spare.take() {
            Some(spare) => spare,
            None => Self::open(&self.settings)?.into(),
        };
        Ok(self.spare.insert(spare))
    }

    fn start(settings: &Settings) -> Result<Self> {
        let connection = settings.connect().map_err(errors::at_login)?;
        let mut session = Self {
            watchdog: Watchdog::start(&connection, settings)?,
            connection,
            settings: settings.clone(),
            is_mariadb: false,
            version: (0, 0, 0),
            collations: HashSet::new(),
            results_with_gaps: HashSet::new(),
            max_packet: 0,
            has_plain_timestamps: false,
            zone: Arc::default(),
            quoting: Quoting::default(),
            truncations: None,
            log: Default::default(),
            deferred: Vec::new(),
            ahead: Ahead::default(),
            referrers: Referrers::default(),
            cascades: None,
            spare: None,
        };
        // A clean-up opens its connection after the request to stop.
        session.shield();
        session.configure()?;
        session.watchdog.pulse.is_shielded.store(false, Ordering::Relaxed);
        Ok(session)
    }

    /// Fixes how values are read, and lifts the limits that would cut a long job or a result short.
    fn configure(&mut self) -> Result<()> {
        for statement in self.settings.first_statements.clone() {
            self.execute(&statement).context("--mysql-session")?;
        }
        let lock_wait = self.settings.timeout.as_secs().clamp(1, YEAR_SECONDS.into());
        let modes = self.value("SELECT @@sql_mode")?.unwrap_or_default();
        let has = |mode: &str| modes.split(',').any(|own| own == mode);
        self.quoting =
            Quoting { ansi_quotes: has("ANSI_QUOTES"), plain_backslashes: has("NO_BACKSLASH_ESCAPES") };
        let kept = SYNTAX_MODES.into_iter().filter(|mode| has(mode));
        let modes = STRICT_MODES.into_iter().chain(kept).collect::<Vec<_>>().join(",");
        self.execute(&format!(
            "SET NAMES utf8mb4, SESSION autocommit = 1, completion_type = 0, \
             sql_mode = '{modes}', \
             group_concat_max_len = {LONGEST_VALUE}, sql_notes = 1, sql_safe_updates = 0, sql_auto_is_null = 0, sql_big_selects = 1, sql_select_limit = {}, \
             wait_timeout = {YEAR_SECONDS}, net_read_timeout = {YEAR_SECONDS}, net_write_timeout = {YEAR_SECONDS}, \
             lock_wait_timeout = {lock_wait}, innodb_lock_wait_timeout = {lock_wait}",
            // OceanBase takes no greater limit.
            i64::MAX
        ))?;
        let facts = self.query("SELECT VERSION(), @@max_allowed_packet, @@local_infile")?.concat();
        self.is_mariadb = facts[0].contains("MariaDB");
        let mut numbers = facts[0].split(['.', '-']).map(|number| number.parse().unwrap_or(0));
        self.version = [(); 3].map(|()| numbers.next().unwrap_or(0)).into();
        self.max_packet = facts[1].parse()?;
        self.settings.may_load_data &= facts[2] == "1";
        if facts[0].contains("OceanBase") {
            // Its LOAD DATA commits, with all that came before it in the transaction.
            self.settings.may_load_data = false;
            // In microseconds. A statement would otherwise end after ten seconds.
            let [year, lock_wait] = [YEAR_SECONDS.into(), lock_wait].map(|seconds: u64| seconds * 1_000_000);
            self.execute(&format!(
                "SET SESSION ob_query_timeout = {year}, ob_trx_timeout = {year}, ob_trx_idle_timeout = {year}, \
                 ob_trx_lock_timeout = {lock_wait}"
            ))?;
        }
        // Older servers lack these, or do not let a session set them.
        let limit = if self.is_mariadb { "max_statement_time" } else { "max_execution_time" };
        _ = self.execute(&format!("SET SESSION {limit} = 0"));
        _ = self.execute("SET SESSION sql_generate_invisible_primary_key = 0");
        if !self.is_mariadb {
            _ = self.execute("SET SESSION show_gipk_in_create_table_and_information_schema = 1");
            _ = self.execute("SET SESSION information_schema_stats_expiry = 0");
        }
        self.has_plain_timestamps = self.execute("SET SESSION explicit_defaults_for_timestamp = 1").is_ok();
        self.enter_zone()
    }

    /// Whether the server is at least this release of MariaDB, or that one of MySQL.
    pub fn is_at_least(&self, mariadb: (u16, u16, u16), mysql: (u16, u16, u16)) -> bool {
        self.version >= if self.is_mariadb { mariadb } else { mysql }
    }

    /// Runs a statement, and gives the server's error code if it is one of `expected`.
    pub fn attempt(&mut self, sql: &str, expected: &[u16]) -> Result<Option<u16>> {
        Ok(self.call(|connection| match connection.query_drop(sql) {
            Err(mysql::Error::MySqlError(said)) if expected.contains(&said.code) => Ok(Some(said.code)),
            outcome => outcome.map(|()| None),
        })?)
    }

    pub fn call<T>(&mut self, call: impl FnOnce(&mut Conn) -> mysql::Result<T>) -> Result<T, Fault> {
        self.ahead.check()?;
        if !self.deferred.is_empty() {
            self.run_all(&[])?;
        }
        let outcome = self.watchdog.pulse.during(|| call(&mut self.connection));
        // A statement that is killed can still report success.
        self.watchdog.check()?;
        outcome.map_err(errors::classify)
    }

    /// Turns the last statement's warnings into a refusal, since each stands for a value or row that was changed.
    pub fn check_warnings(&mut self) -> Result<(), Fault> {
        let count = self.connection.warnings();
        if count == 0 {
            return Ok(());
        }
        let mut warnings: Vec<(String, u16, Vec<u8>)> =
            self.call(|connection| connection.query("SHOW WARNINGS"))?;
        let mut is_complete = warnings.len() >= count.into();
        if let Some(earlier) = self.truncations {
            // The list is cut short, and the count is not. A warning that the list lacks makes it too high.
            let all: u64 =
                self.value("SHOW COUNT(*) WARNINGS")?.unwrap_or_default().parse().map_err(Error::from)?;
            warnings.retain(|(_, code, _)| *code != TRUNCATED);
            (self.truncations, is_complete) =
                (Some(earlier + all.saturating_sub(warnings.len() as u64)), true);
        }
        match warnings.into_iter().find(|(_, code, _)| !HARMLESS_WARNINGS.contains(code)) {
            Some((_, code, message)) => {
                Err(errors::refusal(code, "", String::from_utf8_lossy(&message).into()).into())
            }
            None if is_complete => Ok(()),
            None => Err(errors::refusal(0, "", "the server did not keep its warning".into()).into()),
        }
    }
}

impl Connection for Session {
    fn execute(&mut self, sql: &str) -> Result<()> {
        // Dropping the result would hide the error of any statement but the first.
        let run = |connection: &mut Conn| {
            let mut results = connection.query_iter(sql)?;
            while let Some(mut rows) = results.iter() {
                rows.try_for_each(|row| row.map(drop))?;
            }
            Ok(())
        };
        Ok(self.call(run)?)
    }

    fn delete_rows(&mut self, sql: &str) -> Result<u64> {
        self.execute(sql)?;
        Ok(self.connection.affected_rows())
    }

    fn store(&mut self, sql: &str) -> Result<u64, Fault> {
        self.call(|connection| connection.query_drop(sql))?;
        let stored = self.connection.affected_rows();
        self.check_warnings().map(|()| stored)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        if let Some(answer) = self.ahead.answer(sql) {
            return answer;
        }
        let rows: Vec<Row> = self.call(|connection| connection.query(sql))?;
        Ok(rows.into_iter().map(batch::texts).collect())
    }

    fn defer(&mut self, sql: &str) -> Result<()> {
        self.ahead.check()?;
        self.deferred.push(sql.into());
        Ok(())
    }

    fn store_each(&mut self, statements: &[String]) -> Result<Vec<u64>, Fault> {
        self.store_together(statements)
    }

    fn query_each(&mut self, queries: &[String]) -> Result<Vec<Result<Rows>>> {
        self.query_together(queries)
    }

    fn ahead(&mut self) -> &mut Ahead {
        &mut self.ahead
    }

    fn load(&mut self, into: &Destination, text: Bytes) -> Result<(), Fault> {
        let load = if self.zone.offsets.is_fixed() { Self::load_rows } else { Self::load_around_repeats };
        self.load_marked(into, text, load)
    }

    fn shield(&mut self) {
        self.watchdog.pulse.is_shielded.store(true, Ordering::Relaxed);
    }
}
