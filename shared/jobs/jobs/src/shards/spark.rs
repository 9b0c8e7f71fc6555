//! Shards as Spark tasks. Spark only places and repeats them: no record passes through it, only digests.

use std::fs::{self, File};
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use cdm_base::{Context, Error, Result, fail, interrupt, usage};
use cdm_stream::Shard;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ATTEMPTS, Division, Shards};
use crate::pipeline::{AFTER_COMMIT, Ending, RunContext};
use crate::{Outcome, Stage};

const DRIVER: &str = include_str!("driver.py");
const VERSION: u32 = 2;
const SIGTERM: i32 = 15;

/// What an executor is told. It holds no secret: links are resolved where they are used.
#[derive(Debug, Serialize, Deserialize)]
struct Task {
    version: u32,
    stages: Vec<Stage>,
    directory: PathBuf,
    links: PathBuf,
    /// Files that the driver has just made. A machine that lacks one has a disk of its own there.
    witnesses: Vec<PathBuf>,
    /// For `cdm-read --ranges`. All tasks have the same, so the driver adds it as each starts.
    #[serde(default, skip_serializing)]
    ranges: Option<String>,
}

pub(super) fn run(
    division: &Division,
    count: u32,
    ranges: Option<&Path>,
    shards: &Shards,
    name: &str,
    around: &RunContext,
    receipts: &File,
) -> Result<Ending> {
    if around.variables.iter().any(|(name, _)| name == "CDM_LINKS") {
        usage!("secrets are never sent to Spark; cdm-job import this job, and give the executors its links");
    }
    let mut witnesses = Vec::new();
    for path in &division.shared_paths {
        let Some(directory) = path.ancestors().find(|path| path.is_dir()) else { continue };
        witnesses.push(
            tempfile::Builder::new()
                .prefix(".cdm-tmp-")
                .tempfile_in(directory)
                .context(directory.display())?,
        );
    }
    let (directory, links) = (std::path::absolute(&around.directory)?, cdm_links::Links::path()?);
    let task = |index| Task {
        version: VERSION,
        stages: division.stages_in(Shard { index, count }, None),
        ranges: None,
        directory: directory.clone(),
        links: links.clone(),
        witnesses: witnesses.iter().map(|file| file.path().into()).collect(),
    };
    let (tasks, ranges) =
        ((0..count).map(task).collect::<Vec<_>>(), ranges.map(fs::read_to_string).transpose()?);
    let plan = json!({ "program": std::env::current_exe()?, "tasks": tasks, "ranges": ranges });
    let scratch = tempfile::tempdir()?;
    let path = |name: &str| scratch.path().join(name).to_string_lossy().into_owned();
    fs::write(path("driver.py"), DRIVER)?;
    fs::write(path("plan.json"), plan.to_string())?;

    let home = std::env::var("SPARK_HOME").ok().filter(|home| !home.is_empty());
    let mut submit =
        Stage::new(&home.map_or("spark-submit".into(), |home| format!("{home}/bin/spark-submit")));
    submit.flag("deploy-mode", "client").flag("name", format!("cdm {name}"));
    for (flag, value) in [("master", &shards.master), ("queue", &shards.queue)] {
        value.iter().for_each(|value| _ = submit.flag(flag, value));
    }
    let defaults = [
        format!("spark.task.maxFailures={ATTEMPTS}"),
        "spark.speculation=false".into(),
        "spark.log.level=WARN".into(),
    ];
    for property in defaults.iter().chain(&shards.spark_conf) {
        submit.flag("conf", property);
    }
    submit.push(path("driver.py")).push(path("plan.json")).push(path("receipts"));

    // Spark prints whatever the driver does on its own standard output, so the receipts take another way.
    let errors = std::os::fd::AsFd::as_fd(&std::io::stderr()).try_clone_to_owned()?;
    let mut ending = around.run(&[submit], Stdio::null(), Some(errors.into())).context("see SPARK_HOME")?;
    if let Ok(mut collected) = File::open(path("receipts")) {
        std::io::copy(&mut collected, &mut &*receipts)?;
        for line in std::io::BufReader::new(File::open(path("receipts"))?).lines() {
            let line = line?;
            let receipt =
                cdm_stream::ControlLine::recognise(&line).filter(|control| control.kind == "receipt");
            ending.receipts.extend(receipt.map(|control| control.decode()).transpose()?);
        }
        // The driver makes the file just before the first task starts.
        ending.status = if ending.status == 0 { 0 } else { AFTER_COMMIT };
    }
    Ok(Ending { printed_data: false, ..ending })
}

/// Runs the task on the first line of standard input, until it ends or the input does.
pub fn run_task() -> Result<()> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    let mut task: Task =
        serde_json::from_str(&line).map_err(|_| Error::usage("the input is no task of this cdm"))?;
    if task.version > VERSION {
        usage!("the task is version {}; the cdm on this machine reads up to {VERSION}", task.version);
    }
    if let Some(missing) = task.witnesses.iter().find(|witness| !witness.exists()) {
        let directory = missing.parent().unwrap_or(missing).display();
        fail!(
            "this machine does not share {directory} with the driver; mount it here, or use a remote store"
        );
    }
    std::thread::spawn(|| {
        // The input ends when the executor dies, and then nobody would collect the receipt.
        _ = std::io::stdin().read(&mut [0]);
        interrupt::request(SIGTERM);
    });
    let has_own_links = std::env::var_os("CDM_LINKS").is_some() || !task.links.exists();
    let around = RunContext {
        directory: if task.directory.is_dir() { task.directory } else { ".".into() },
        variables: (!has_own_links)
            .then(|| ("CDM_LINKS".into(), task.links.to_string_lossy().into()))
            .into_iter()
            .collect(),
        ..RunContext::default()
    };
    let ranges = tempfile::NamedTempFile::new()?;
    if let Some((text, read)) = task.ranges.zip(task.stages.first_mut()) {
        fs::write(ranges.path(), text)?;
        read.set("ranges", ranges.path().display());
    }
    match around.run(&task.stages, Stdio::null(), None)? {
        Ending { status: 0, .. } => Ok(()),
        Ending { status, message, .. } => Outcome::failed(status, message).into_result(),
    }
}
