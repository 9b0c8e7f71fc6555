//! A job while it is being converted.

use cdm_jobs::{Job, Stage};

use crate::Bundle;
use crate::connection::{Connection, link_name};
use crate::settings::Settings;
use crate::zone::Times;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

impl Side {
    pub fn name(self) -> &'static str {
        if self == Self::Source { "source" } else { "target" }
    }
}

pub struct Draft<'a> {
    pub name: String,
    /// The commands that run before the pipeline.
    pub before: Vec<Stage>,
    pub read: Stage,
    steps: Vec<Stage>,
    pub write: Stage,
    pub mark: Option<Stage>,
    /// The fields after the steps so far, if the job lists them.
    pub fields: Option<Vec<String>>,
    /// `COL=TYPE`, for after every other step.
    pub casts: Vec<String>,
    /// The expression that every `value` goes through last.
    pub spelling: Option<String>,
    /// A column of type `date` whose format has no time stays a day, and does not become its midnight.
    pub keeps_days: bool,
    keeps_rejects: bool,
    /// By side.
    pub times: [Times; 2],
    pub bundle: &'a mut Bundle,
}

impl<'a> Draft<'a> {
    pub fn new(name: &str, bundle: &'a mut Bundle) -> Self {
        let (read, write) = (Stage::new("cdm-read"), Stage::new("cdm-write"));
        Self {
            name: job_name(name),
            before: Vec::new(),
            read,
            steps: Vec::new(),
            write,
            mark: None,
            fields: None,
            casts: Vec::new(),
            spelling: None,
            keeps_days: false,
            keeps_rejects: false,
            times: Default::default(),
            bundle,
        }
    }

    /// Saves a connection, and gives the `@NAME` for it.
    pub fn link(&mut self, name: &str, connection: &Connection, settings: &Settings<'_>) -> String {
        let name = link_name(name);
        match connection.link() {
            Ok(link) if self.bundle.links.get(&name).is_some_and(|other| *other != link) => {
                settings.refuse("", &format!("two different connections would be named @{name}"));
            }
            Ok(link) => drop(self.bundle.links.insert(name.clone(), link)),
            Err(error) => settings.refuse("", &format!("its connection cannot be saved: {error}")),
        }
        format!("@{name}")
    }

    /// Says that a side is MySQL, whose connections first run these statements.
    pub fn mysql(&mut self, side: Side, session: &[String]) {
        let times = &mut self.times[side as usize];
        times.is_mysql = true;
        times.sets_zone = session.iter().any(|sql| sql.to_lowercase().contains("time_zone"));
        for sql in session {
            if side == Side::Source { &mut self.read } else { &mut self.write }.flag("mysql-session", sql);
        }
    }

    /// The last step if it is a `cdm-map`, which applies its flags in order; or a new one.
    pub fn map(&mut self) -> &mut Stage {
        if !self.steps.last().is_some_and(|step| step.is("cdm-map")) {
            self.steps.push(Stage::new("cdm-map"));
        }
        let last = self.steps.len() - 1;
        &mut self.steps[last]
    }

    pub fn step(&mut self, program: &str) -> &mut Stage {
        self.steps.push_mut(Stage::new(program))
    }

    /// Makes the record of these expressions' values.
    pub fn compute(&mut self, expressions: &[String]) {
        let names: Vec<String> = (1..=expressions.len()).map(|number| format!("field_{number}")).collect();
        for (name, expression) in names.iter().zip(expressions) {
            self.map().flag("derive", format!("{name}={expression}"));
        }
        self.map().flag("select", names.join(","));
        self.fields = Some(names);
    }

    /// Keeps the first fields, under names that no later one takes. A narrower source fails the job.
    pub fn keep_first(&mut self, count: usize) {
        let names: Vec<String> = (0..count).map(|index| format!("column_{index}")).collect();
        self.map().flag("names", names.join(",")).push("--drop-surplus");
        self.fields = Some(names);
    }

    /// Gives the fields the target's names, by position.
    pub fn rename(&mut self, names: Vec<String>, settings: &Settings<'_>, key: &str) {
        if let Some(fields) = self.fields.as_ref().filter(|fields| fields.len() != names.len()) {
            settings
                .refuse(key, &format!("has {} columns, and the source has {}", names.len(), fields.len()));
        } else if self.fields.as_ref() != Some(&names) {
            let list = list(&names, settings, key);
            self.map().flag("names", list);
        }
        self.fields = Some(names);
    }

    /// Lets so many records be rejected, and keeps them.
    pub fn tolerate(&mut self, limit: &str) {
        self.read.flag("max-errors", limit);
        self.write.flag("rejects", format!("{}.rejects.ndjson", self.name));
        self.keeps_rejects = true;
    }

    pub fn job(&self) -> Job {
        let spell = |text| Stage::new("cdm-convert").flag("expr", format!("*={text}")).clone();
        let mut steps: Vec<Stage> =
            self.steps.iter().cloned().chain(self.spelling.as_ref().map(spell)).collect();
        // A stage that overwrites fields passes its rejects on without them, so it saves those itself.
        let overwrites = |step: &&mut Stage| step.has("derive") || step.has("select") || step.has("expr");
        for (step, number) in steps.iter_mut().filter(|step| self.keeps_rejects && overwrites(step)).zip(1..)
        {
            step.flag("rejects", format!("{}.rejects-{number}.ndjson", self.name));
        }
        let stages = [&self.read].into_iter().chain(&steps).chain([&self.write]).chain(&self.mark);
        let mut job = Job::new(stages.cloned().collect());
        job.before.clone_from(&self.before);
        job
    }
}

/// The nearest name that a job may have.
pub fn job_name(text: &str) -> String {
    let allowed = |next: char| if next.is_alphanumeric() || next == '-' { next } else { '_' };
    text.trim_start_matches('-').chars().map(allowed).collect()
}

/// Names for a flag that takes `a,b`.
pub fn list(names: &[String], settings: &Settings<'_>, key: &str) -> String {
    if names.iter().any(|name| name.contains([',', '='])) {
        settings.refuse(key, "a name holds a comma or an equals sign");
    }
    names.join(",")
}

/// Text as a string of an expression.
pub fn string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// A field of an expression, by its name.
pub fn field(name: &str) -> String {
    format!("row[{}]", string(name))
}

/// A separator as the format flags spell it.
pub fn separator(text: &str) -> String {
    let spell = |next: char| match next {
        '\t' => "\\t".into(),
        '\n' => "\\n".into(),
        '\r' => "\\r".into(),
        _ if next.is_ascii_control() => format!("\\{:03o}", u32::from(next)),
        _ => next.to_string(),
    };
    if text == "\\" { "\\\\".into() } else { text.chars().map(spell).collect() }
}

/// A path below a link, or with no link a local one that cannot be mistaken for a flag, link or URL.
pub fn below(link: &str, path: &str) -> String {
    match link {
        "" if path.starts_with(['/', '.', '$']) => path.into(),
        "" => format!("./{path}"),
        link => format!("{link}/{}", path.trim_start_matches('/')),
    }
}

pub fn directory(link: &str, path: &str) -> String {
    format!("{}/", below(link, path).trim_end_matches('/'))
}
