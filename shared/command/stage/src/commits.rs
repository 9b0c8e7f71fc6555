//! The file in which writers tell `cdm-job` what they commit. A receipt cannot: a script or a later stage may swallow it.
//!
//! Each line is a word, and then a writer or the digest of an output. A writer's last line is the one that counts.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::LazyLock;

use cdm_base::{Context, Result, usage};
use tempfile::NamedTempFile;

const VARIABLE: &str = "CDM_JOB_COMMITS";
const WRITE_FAILED: &str = "cannot note the write for cdm-job; see CDM_JOB_STATE";

static WRITER: LazyLock<String> = LazyLock::new(|| uuid::Uuid::now_v7().to_string());

/// `None` outside a job, and where the variable has come to another machine or account.
fn open() -> Option<File> {
    File::options().read(true).append(true).open(std::env::var_os(VARIABLE)?).ok()
}

fn add(word: &str, writer: &str) -> Result<()> {
    let Some(mut file) = open() else { return Ok(()) };
    file.write_all(format!("{word} {writer}\n").as_bytes()).context(WRITE_FAILED)
}

fn add_write(repeat_is_harmless: bool, writer: &str) -> Result<()> {
    add(if repeat_is_harmless { "harmless" } else { "harmful" }, writer)
}

/// Comes before anything can be committed, so that it also holds for a writer that is killed.
pub fn note_write(repeat_is_harmless: bool) -> Result<()> {
    add_write(repeat_is_harmless, &WRITER)
}

/// The target is as it was.
pub fn note_undone() -> Result<()> {
    add("undone", &WRITER)
}

/// Notes the outputs that this run makes its own, and refuses one that the job has just written for other values.
pub fn claim_outputs(names: impl Iterator<Item = String>, target: &str, has_data: bool) -> Result<()> {
    let Some(mut file) = open() else { return Ok(()) };
    let mut text = String::new();
    file.read_to_string(&mut text).context(WRITE_FAILED)?;
    let earlier: HashSet<&str> = text.lines().filter_map(|line| line.strip_prefix("earlier ")).collect();
    let mut lines = String::new();
    for name in names {
        let mut hasher = DefaultHasher::new();
        hasher.write(name.as_bytes());
        let digest = format!("{:016x}", hasher.finish());
        if earlier.contains(digest.as_str()) {
            usage!(
                "this would replace what the job has just written to {target} for another value of its parameters; \
                 put the parameter in the target's name, or give --mode append"
            );
        }
        if has_data {
            lines += &format!("output {digest}\n");
        }
    }
    file.write_all(lines.as_bytes()).context(WRITE_FAILED)
}

/// The file of one attempt of a job.
#[derive(Debug)]
pub struct CommitNotes(NamedTempFile);

#[derive(Debug)]
pub struct Committed {
    /// `None` if nothing can have been committed.
    pub repeat_is_harmless: Option<bool>,
    /// Digests, for the `earlier` of a later run.
    pub outputs: Vec<String>,
}

impl CommitNotes {
    /// `earlier` are the outputs that must not be replaced.
    pub fn new(directory: &Path, earlier: &BTreeSet<String>) -> Result<Self> {
        let mut file = NamedTempFile::with_prefix_in("commits-", directory).context(directory.display())?;
        let lines: Vec<String> = earlier.iter().map(|digest| format!("earlier {digest}\n")).collect();
        file.write_all(lines.concat().as_bytes()).context(directory.display())?;
        Ok(Self(file))
    }

    /// For the environment of the attempt's commands.
    pub fn variable(&self) -> (String, String) {
        (VARIABLE.into(), self.0.path().to_string_lossy().into())
    }

    pub fn read(&self) -> Committed {
        let Ok(text) = std::fs::read_to_string(self.0.path()) else {
            return Committed { repeat_is_harmless: Some(false), outputs: Vec::new() };
        };
        let (mut writers, mut outputs) = (HashMap::new(), Vec::new());
        for (word, subject) in text.lines().filter_map(|line| line.split_once(' ')) {
            match word {
                "harmless" | "harmful" => _ = writers.insert(subject, word == "harmless"),
                "undone" => _ = writers.remove(subject),
                "output" => outputs.push(subject.into()),
                _ => {}
            }
        }
        Committed { repeat_is_harmless: writers.into_values().reduce(|all, own| all && own), outputs }
    }
}

impl Committed {
    /// A job may itself be a command of another.
    pub fn pass_on(&self) -> Result<()> {
        let Some(is_harmless) = self.repeat_is_harmless else { return Ok(()) };
        add_write(is_harmless, &uuid::Uuid::now_v7().to_string())
    }
}
