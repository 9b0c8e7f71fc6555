//! What `cdm-filter`, `cdm-map`, `cdm-convert` and `cdm-encrypt` share.
//!
//! A [`Stage`] pushes the items of its input through a chain of [`Flow`]s. The usual flow is
//! [`Records`], which compiles a [`Step`] for each table. A [`Planner`] builds a step field by field.

pub mod changes;
mod context;
mod exposure;
mod flags;
mod formula;
mod memo;
mod pending_names;
mod plan;
mod plan_changes;
mod planner;
mod records;
mod spellings;
mod stage;
mod workers;

pub use context::Context;
pub use exposure::Exposure;
pub use flags::{TransformArgs, in_typed_order, split_assignment};
pub use formula::{Formula, Snapshot, Subject, Watch, print_functions};
pub use plan::{Fault, Slot, Work};
pub use plan_changes::Inputs;
pub use planner::{Conversion, Planner, Target};
pub use records::{Records, Step, files_in_place_of_records};
pub use stage::{Counts, Flow, Next, Stage};
