//! PostgreSQL and MariaDB, judged by psql and the mariadb client.

#[cfg(feature = "mysql")]
mod binlog;
mod bulk;
mod counters;
pub mod cursor;
pub mod database;
#[cfg(all(feature = "postgres", feature = "mysql"))]
mod deletes;
#[cfg(feature = "postgres")]
mod dws;
mod failures;
pub mod keys;
pub mod loading;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "mysql")]
mod mysql_relatives;
#[cfg(feature = "postgres")]
mod pgbouncer;
#[cfg(feature = "postgres")]
mod postgres;
pub mod proxy;
pub mod reading;
mod resume;
#[cfg(feature = "postgres")]
mod side_by_side;
pub mod summary;
mod turns;
#[cfg(all(feature = "postgres", feature = "mysql"))]
mod values;
pub mod views;
mod whole;
mod zones;

/// Makes a test of each case that holds for both servers.
macro_rules! on_a_server {
    ($open:expr) => {
        $crate::connectors::row_stores::conformance!($open, lacks: shared_zone_rules);
        $crate::connectors::sql_servers::on_a_server!($open;
            loading: refused_rows_are_isolated, a_refused_row_fails_the_job_by_default,
                missing_fields_take_their_defaults, repeated_keys_apply_in_order, an_upsert_matches_only_its_key,
                nothing_is_rounded_or_cut, a_cascading_delete_is_refused, related_tables_are_replaced_together,
                children_may_come_before_their_parents, a_replace_keeps_views_and_indexes,
                a_created_table_keeps_its_definition, new_fields_become_columns, a_computed_column_is_not_written,
                a_dry_run_lists_what_could_be_lost;
            cursor: a_cursor_stays_behind_an_open_transaction, a_cursor_stays_behind_it_with_few_privileges,
                a_cursor_waits_for_an_id_that_is_drawn_but_not_stored, a_cursor_misses_nothing_of_live_writers,
                a_cursor_on_a_replica_misses_no_late_row, a_cursor_follows_an_enum_or_a_collation, a_window_of_wall_times_misses_nothing_in_autumn;
            failures: a_late_failure_undoes_everything, leftovers_go_only_when_their_owner_has,
                a_stop_signal_cleans_up, sql_that_commits_is_refused, a_lost_commit_is_reported_as_unknown,
                a_lost_connection_is_temporary, a_stalled_server_times_out, a_slow_statement_is_waited_for,
                a_held_lock_is_temporary, tls_is_verified, a_password_is_never_shown;
            turns: a_write_that_deletes_or_checks_keeps_others_waiting, appends_and_shards_run_side_by_side,
                a_failed_shard_leaves_no_table, runs_that_want_each_others_tables_do_not_hang,
                upserts_at_once_apply_one_after_the_other, a_view_takes_turns_with_its_table;
            bulk: many_refused_rows_are_each_found, rows_of_one_key_are_summed_up, a_new_table_rejects_a_repeated_key,
                a_late_refusal_in_a_new_table_is_named, new_tables_are_whole_on_any_number_of_connections,
                a_cascade_is_seen_among_many_tables;
            views: an_upsert_doubles_no_hidden_row, a_replace_through_a_view_cascades_to_no_other_table,
                the_rows_of_another_writer_do_not_pass_for_new_ones, a_view_that_joins_or_hides_its_table_doubles_no_row;
            summary: the_summary_counts_rows;
            keys: a_loose_collation_merges_no_keys, texts_of_one_number_are_not_one_key,
                a_narrower_key_merges_no_rows, a_sync_keeps_the_row_of_a_reject,
                defaults_and_counters_need_no_field, triggers_are_asked_about_when_several_tables_are_written;
            reading: all_tables_and_workers_share_a_snapshot, a_query_keeps_its_order_and_cannot_write,
                a_reader_stops_when_its_pipe_closes, any_type_can_divide_a_table
        );
    };
    ($open:expr; $($module:ident: $($case:ident),+);+) => {
        $($(
            #[test]
            fn $case() {
                if let Some(database) = $open {
                    $crate::connectors::sql_servers::$module::$case(&database);
                }
            }
        )+)+
    };
}
use on_a_server;
