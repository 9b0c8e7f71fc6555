//! The writes that are under way, which may yet put documents behind a cursor.

use cdm_base::Result;
use cdm_rows::{OpenTransaction, Writers};
use mongodb::bson::{Document, doc};

use crate::server::Server;

/// Every account is told of its own, and one with the action `inprog` of all.
pub fn open(server: &Server) -> Result<Writers> {
    if !server.reads_from_primary() {
        return Ok(Writers::Unknown);
    }
    let name = server.database.name();
    let in_database = doc! { "$gte": format!("{name}."), "$lt": format!("{name}/") };
    // A transaction that is idle does not say which database it has written.
    let writes = doc! { "$or": [
        { "transaction": { "$exists": true } },
        { "op": { "$in": ["insert", "update"] }, "ns": in_database },
    ] };
    let ids = doc! { "opid": 1, "session": "$lsid.id", "number": "$transaction.parameters.txnNumber" };
    for all_users in [true, false] {
        let pipeline = vec![
            doc! { "$currentOp": { "allUsers": all_users, "idleSessions": true } },
            doc! { "$match": &writes },
            doc! { "$project": &ids },
        ];
        match server.on("admin").all(&doc! { "aggregate": 1, "pipeline": pipeline, "cursor": {} }) {
            Ok(found) => return Ok(Writers::Partly(found.iter().map(transaction).collect())),
            Err(error) if error.is_temporary() => return Err(error),
            Err(_) => {}
        }
    }
    Ok(Writers::Unknown)
}

fn transaction(found: &Document) -> OpenTransaction {
    let id = match (found.get("session"), found.get("number")) {
        (Some(session), Some(number)) => format!("{session} {number}"),
        _ => found.get("opid").map(ToString::to_string).unwrap_or_default(),
    };
    OpenTransaction { id, began: None, is_prepared: false }
}
