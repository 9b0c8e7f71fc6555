//! One job as N pipelines, here or on a cluster. Its marker and state wait for all N receipts.

mod division;
mod keys;
mod ranges;
mod spark;

use std::collections::VecDeque;
use std::fs::File;
use std::io::Seek;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::Stdio;

use cdm_base::{Result, usage};
use cdm_stage::{messages, shard_keys};
use cdm_stream::Shard;
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

pub(crate) use self::division::Division;
pub use self::spark::run_task;
use crate::pipeline::{AFTER_COMMIT, Ending, POLL, Pipeline, RunContext};

const MOST_SHARDS: u32 = 10_000;
/// For each shard. Spark's own default is the same.
const ATTEMPTS: u32 = 4;

#[derive(Debug, Clone, Default, PartialEq, Eq, Args, Serialize, Deserialize)]
#[command(next_help_heading = "Shards")]
#[serde(deny_unknown_fields)]
pub struct Shards {
    /// Run the job as N pipelines, each with a share of the source
    #[arg(long = "shards", value_name = "N")]
    pub count: Option<NonZeroU32>,

    /// Where the shards run [default: local]
    #[arg(long, value_name = "ENGINE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    on: Option<Engine>,

    /// Spark's master: spark://HOST:PORT, yarn or k8s://URL
    #[arg(long, value_name = "URL")]
    #[serde(skip_serializing_if = "Option::is_none")]
    master: Option<String>,

    /// The YARN queue
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,

    /// A property for spark-submit; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    spark_conf: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Engine {
    Local,
    Spark,
}

impl Shards {
    pub(crate) fn check(&self) -> Result<()> {
        let is_spark = self.on == Some(Engine::Spark);
        match (self.count, self.master.as_deref()) {
            (None, _) => usage!("give the number of shards: --shards N, or count in a job file"),
            (Some(count), _) if count.get() > MOST_SHARDS => usage!("a job has at most {MOST_SHARDS} shards"),
            (_, None) if is_spark => usage!("--on spark needs --master"),
            (_, master) if !is_spark && (master.is_some() || !self.spark_conf.is_empty()) => {
                usage!("--master and --spark-conf need --on spark")
            }
            (_, master) if self.queue.is_some() && master != Some("yarn") => {
                usage!("--queue needs --master yarn")
            }
            _ if self.spark_conf.iter().any(|property| !property.contains('=')) => {
                usage!("--spark-conf takes NAME=VALUE")
            }
            _ => Ok(()),
        }
    }
}

impl Division {
    pub fn run(&self, shards: &Shards, name: &str, context: &RunContext) -> Result<Ending> {
        let count = shards.count.map_or(1, NonZeroU32::get);
        let mut receipts = tempfile::tempfile()?;
        let found = match &self.ranges {
            Some(ranges) if count > 1 => ranges.find(count, context)?,
            _ => None,
        };
        if let Some(halt) = context.halt() {
            return Ok(Ending { status: 1, halt: Some(halt), ..Ending::default() });
        }
        let ranges = found.as_ref().map(|file| file.path());
        let keys = tempfile::NamedTempFile::new()?;
        let mut here = context.clone();
        here.variables.push((shard_keys::VARIABLE.into(), keys.path().to_string_lossy().into()));
        let mut ending = match shards.on {
            Some(Engine::Spark) => spark::run(self, count, ranges, shards, name, &here, &receipts)?,
            _ => self.run_here(count, ranges, &here, &mut receipts)?,
        };
        let mut seen: Vec<u32> =
            ending.receipts.iter().filter_map(|receipt| Some(receipt.shard?.index)).collect();
        seen.sort_unstable();
        if ending.status == 0 && !seen.into_iter().eq(0..count) {
            (ending.status, ending.message) = (AFTER_COMMIT, "not every shard gave one receipt".into());
        }
        if ending.status != 0 {
            let status = if ending.receipts.is_empty() { ending.status } else { AFTER_COMMIT };
            return Ok(Ending { status, ..ending });
        }
        let mut finish = || -> Result<Ending> {
            cdm_stream::check_shards(&ending.receipts)?;
            keys::check(keys.as_file())?;
            receipts.rewind()?;
            match self.mark(count) {
                Some(mark) => context.run(&[mark], receipts.try_clone()?.into(), None),
                None => Ok(std::io::copy(&mut receipts, &mut std::io::stdout()).map(|_| Ending::default())?),
            }
        };
        let end = finish().unwrap_or_else(|error| Ending {
            status: 1,
            message: error.to_string(),
            ..Ending::default()
        });
        Ok(Ending {
            status: if end.status == 0 { 0 } else { AFTER_COMMIT },
            receipts: ending.receipts,
            ..end
        })
    }

    fn run_here(
        &self,
        count: u32,
        ranges: Option<&Path>,
        context: &RunContext,
        receipts: &mut File,
    ) -> Result<Ending> {
        let at_once = std::thread::available_parallelism().map_or(1, usize::from);
        let mut queue: VecDeque<(Shard, u32)> = (0..count).map(|index| (Shard { index, count }, 1)).collect();
        let (mut active, mut whole, mut has_committed) = (Vec::new(), Ending::default(), false);
        while !(queue.is_empty() && active.is_empty()) {
            if let Some(halt) = context.halt()
                && !queue.is_empty()
            {
                (whole.status, whole.halt) = (1, Some(halt));
                queue.clear();
            }
            if let Some((shard, attempt)) = queue.pop_front_if(|_| active.len() < at_once) {
                let output = tempfile::tempfile()?;
                let pipeline = Pipeline::start(
                    &self.stages_in(shard, ranges),
                    context,
                    Stdio::null(),
                    Some(output.try_clone()?),
                )?;
                active.push((shard, attempt, pipeline, output));
                continue;
            }
            std::thread::sleep(POLL);
            for (shard, attempt, mut pipeline, mut output) in std::mem::take(&mut active) {
                let Some(ending) = pipeline.poll(context.halt())? else {
                    active.push((shard, attempt, pipeline, output));
                    continue;
                };
                has_committed |= ending.status == AFTER_COMMIT;
                if ending.status == 0 {
                    output.rewind()?;
                    std::io::copy(&mut output, receipts)?;
                    whole.receipts.extend(ending.receipts);
                } else if ending.status != 2
                    && ending.halt.is_none()
                    && attempt < ATTEMPTS
                    && whole.status == 0
                {
                    messages::note(format_args!("shard {shard} failed, and will be repeated"));
                    queue.push_back((shard, attempt + 1));
                } else if whole.status == 0 {
                    whole = Ending {
                        message: format!("shard {shard}: {}", ending.message),
                        receipts: whole.receipts,
                        ..ending
                    };
                    queue.clear();
                }
            }
        }
        Ok(Ending {
            status: if has_committed && whole.status != 0 { AFTER_COMMIT } else { whole.status },
            ..whole
        })
    }
}
