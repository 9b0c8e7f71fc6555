//! The transactions that are open on the server.

use std::time::{Duration, SystemTime};

use cdm_base::{Result, interrupt};
use cdm_rows::Writers;
use cdm_sql::Connection;

use crate::session::Session;

/// The server makes its list anew only if nobody has read it for a tenth of a second.
const PAUSE: Duration = Duration::from_millis(110);
const ATTEMPTS: u32 = 4;

/// A replica or a member of a cluster applies rows whose transactions were open elsewhere.
const IS_REPLICA: &str = "\
    SELECT @@read_only OR EXISTS (SELECT 1 FROM information_schema.processlist \
    WHERE user = 'system user' AND command <> 'Daemon')";

impl Session {
    pub fn open_transactions(&mut self) -> Result<Writers> {
        match self.list_transactions() {
            Err(error) if error.is_temporary() => Err(error),
            // It takes the PROCESS privilege.
            Err(_) => self.execute("ROLLBACK").map(|()| Writers::Unknown),
            listed => listed,
        }
    }

    fn list_transactions(&mut self) -> Result<Writers> {
        if self.value(IS_REPLICA)?.as_deref() != Some("0") {
            return Ok(Writers::Unknown);
        }
        for attempt in 1..=ATTEMPTS {
            // The list is fresh if it shows this very statement.
            let token =
                SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
            self.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")?;
            let mut rows = self.query(&format!(
                "SELECT CONCAT(trx_mysql_thread_id, ':', trx_started), NULL, trx_mysql_thread_id = 0 AND trx_rows_modified > 0, \
                 trx_mysql_thread_id = CONNECTION_ID() AND trx_query LIKE '%{token}%', trx_mysql_thread_id \
                 FROM information_schema.innodb_trx"
            ))?;
            self.execute("COMMIT")?;
            if rows.iter().any(|row| row[3] == "1") {
                // The server's own work has no connection either.
                rows.retain(|row| row[3] != "1" && (row[4] != "0" || row[2] == "1"));
                return Ok(Writers::Listed(cdm_sql::transactions(rows)));
            }
            interrupt::check()?;
            std::thread::sleep(PAUSE * attempt);
        }
        Ok(Writers::Unknown)
    }
}
