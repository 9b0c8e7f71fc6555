//! Files on any store: choosing them, reading them, writing them and copying them.
//!
//! It knows no format, and reaches a store only through [`Place`].

mod choose;
pub mod commit;
mod compare;
mod copy;
pub mod journal;
pub mod marker;
pub mod md5;
pub mod parts;
mod place;
pub mod sidecar;
mod uploader;

pub use choose::{
    Choice, ChooseArgs, Chosen, FileReader, Files, Fingerprint, History, Parsed, Parsing, Selection,
    follow_renames, lake, parsed_before, time,
};
pub use copy::{BinarySource, CopyArgs, CopySink, ListSource, release};
pub use place::Place;
pub use uploader::{Finished, Outgoing, UploadArgs, Uploader};
