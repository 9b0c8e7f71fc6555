//! JSP Expression Language over records, with the helpers of Huawei CDM. See cdm-expressions(7).
//!
//! An [`Expression`] is parsed before any input. Binding it to a table gives a [`Program`], in which
//! names are positions and the result has a type. A program runs on anything that has [`Fields`].

mod arithmetic;
mod bind;
mod compare;
mod decimal;
mod fault;
mod functions;
mod java;
mod node;
mod program;
mod reference;
mod shortcut;
mod side_files;
mod syntax;
mod value;

pub use fault::Fault;
pub use program::{Expression, Fields, Program, Scope};
pub use reference::{function_reference, function_reference_roff};
