//! DataX jobs, and DataWorks scripts, which are the same plugins in another frame.

mod documents;
mod files;
mod hbase;
mod hive;
mod json;
mod sql;
mod stores;
mod stream;
mod tablestore;
mod transformers;
mod values;

use std::sync::LazyLock;

use cdm_jobs::Values;
use regex::Regex;

use serde_json::{Map, Value};

use crate::connection::{Connection, link_name};
use crate::draft::{Draft, Side};
use crate::settings::{Report, Settings};
use crate::{Bundle, Options, zone};

/// DataWorks sets this for every task.
const BIZDATE: &str = "%{dateformat(yyyyMMdd,-1,DAY)}";

/// A reader or a writer.
struct Plugin<'a> {
    /// Without `reader` or `writer`.
    kind: String,
    side: Side,
    settings: Settings<'a>,
    channels: u32,
    /// Where the writer has several tables: which of them this job is for, and how many there are.
    share: Option<(usize, usize)>,
}

/// What a writer makes of each field, once the transformers have run: a name and an expression.
type Conversions = Vec<(String, String)>;

/// DataX pairs each table of the writer with one of the reader. Here each pair is a job.
pub fn convert(document: Map<String, Value>, options: &Options, report: &Report, bundle: &mut Bundle) {
    let count = convert_share(Settings::new(document.clone(), report), 0, options, bundle);
    for index in 1..count {
        convert_share(Settings::new(document.clone(), report), index, options, bundle);
    }
}

/// Gives the number of shares.
fn convert_share(mut document: Settings<'_>, index: usize, options: &Options, bundle: &mut Bundle) -> usize {
    let mut draft = Draft::new(&options.name, bundle);
    let (mut setting, mut reader, mut writer, transformers);
    if document.has("steps") {
        document.ignore(&["type", "version", "order", "extend", "transform"]);
        setting = document.object("setting");
        setting.ignore(&["executeMode", "jvmOption", "locale"]);
        (reader, writer) = steps(&mut document);
        transformers = Vec::new();
    } else {
        // These size and throttle the engine's own queues.
        document.ignore(&["core", "entry"]);
        let mut job = document.object("job");
        job.ignore(&["name", "jobId", "jobName"]);
        let mut content = job.first("content", "only the first entry is taken, as in DataX");
        setting = job.object("setting");
        reader = Plugin::new(content.object("reader"), "name", "reader");
        writer = Plugin::new(content.object("writer"), "name", "writer");
        transformers = content.objects("transformer");
    }
    let mut speed = setting.object("speed");
    let channels =
        speed.number::<i32>("channel").or(speed.number("concurrent")).unwrap_or(1).max(1).unsigned_abs();
    (reader.channels, writer.channels) = (channels, channels);

    let count =
        if sql::PLUGINS.contains(&writer.kind.as_str()) { sql::count_tables(&writer.settings) } else { 1 };
    let mut name = draft.name.clone();
    if count > 1 {
        (reader.share, writer.share) = (Some((index, count)), Some((index, count)));
        name += &format!("-{}", index + 1);
        writer
            .settings
            .note("table", &format!("makes {count} jobs, each with a commit and an error limit of its own"));
    }
    // SQLite has no type for dates, and stores them as they come.
    draft.keeps_days =
        writer.settings.peek("connection").is_some_and(|url| url.to_string().contains("jdbc:sqlite:"));

    reader.read(&mut draft);
    // Transformers need a writer's names for the fields, unless it picks from what they leave.
    let picks_fields = hbase::PLUGINS.contains(&writer.kind.as_str());
    let (early, late) = if picks_fields { (transformers, Vec::new()) } else { (Vec::new(), transformers) };
    early.into_iter().for_each(|transformer| transformers::convert(transformer, &mut draft));
    let conversions = writer.write(&mut draft);
    late.into_iter().for_each(|transformer| transformers::convert(transformer, &mut draft));
    for (name, expression) in conversions {
        draft.map().flag("derive", format!("{name}={expression}"));
    }
    for cast in std::mem::take(&mut draft.casts) {
        draft.map().flag("cast", cast);
    }
    rate(speed, &mut draft);
    draft.name = name;
    error_limit(setting.object("errorLimit"), &mut draft);
    if setting.is_on("dryRun") {
        draft.write.push("--dry-run");
        draft.before.clear();
    }

    let named = setting.text("timeZone").or(conversions_zone(document.object("common").object("column")));
    let zone = zone::settle(options.zone.clone().or(named), &mut draft, &setting);
    let mut job = draft.job();
    job.zone = zone;
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_]\w*)\}").expect("a fixed regex"));
    for word in job.before.iter().chain(&job.stages).flat_map(|stage| stage.arguments()) {
        for name in VARIABLE.captures_iter(word).map(|found| found[1].to_string()) {
            let values =
                if name == "bizdate" { Values::One(BIZDATE.into()) } else { Values::Each(Vec::new()) };
            job.parameters.0.insert(name, values);
        }
    }
    draft.bundle.jobs.insert(draft.name, job);
    count
}

/// The other settings of DataX's conversions must be as its `core.json` has them.
fn conversions_zone(mut column: Settings<'_>) -> Option<String> {
    for (key, default) in [
        ("datetimeFormat", "yyyy-MM-dd HH:mm:ss"),
        ("dateFormat", "yyyy-MM-dd"),
        ("timeFormat", "HH:mm:ss"),
        ("encoding", "utf-8"),
    ] {
        column.choice(key, &[(default, ())]);
    }
    if column.texts("extraFormats").iter().any(|pattern| pattern != "yyyyMMdd") {
        column.refuse("extraFormats", "is supported only as yyyyMMdd; give the column a format");
    }
    column.text("timeZone")
}

fn steps<'a>(document: &mut Settings<'a>) -> (Plugin<'a>, Plugin<'a>) {
    let (mut reader, mut writer) = (None, None);
    for mut step in document.objects("steps") {
        step.ignore(&["name", "copies", "gui"]);
        match step.text("category").as_deref() {
            Some("reader") if reader.is_none() => reader = Some(step),
            Some("writer") if writer.is_none() => writer = Some(step),
            _ => {
                step.refuse("category", "a job has one reader and one writer, and no other step");
                step.ignore_rest();
            }
        }
    }
    let mut plugin =
        |step: Option<_>, role| Plugin::new(step.unwrap_or_else(|| document.object(role)), "stepType", role);
    (plugin(reader, "reader"), plugin(writer, "writer"))
}

fn rate(mut speed: Settings<'_>, draft: &mut Draft<'_>) {
    speed.alias("bytes", "byte");
    let is_throttled = speed.switch("throttle").unwrap_or(true);
    let mut limit =
        |key, unit: f64| speed.number::<f64>(key).filter(|&limit| limit > 0.0).map(|limit| limit * unit);
    let (rows, bytes) = (limit("record", 1.0), limit("byte", 1.0).or(limit("mbps", 1e6)));
    let limits = [(rows, "rows"), (bytes, "B")].map(|(limit, unit)| Some(format!("{}{unit}", limit?.ceil())));
    let limits: Vec<String> = limits.into_iter().flatten().collect();
    if is_throttled && !limits.is_empty() {
        draft.read.flag("rate", limits.join(","));
    }
    // Whatever else is here can only size the engine.
    speed.ignore_rest();
}

fn error_limit(mut limit: Settings<'_>, draft: &mut Draft<'_>) {
    match (limit.number::<u64>("record"), limit.number::<f64>("percentage")) {
        (Some(0), _) | (None, Some(0.0)) => {}
        (Some(records), _) => draft.tolerate(&records.to_string()),
        (None, Some(share @ 0.0..=1.0)) => draft.tolerate(&format!("{}%", (share * 1e8).round() / 1e6)),
        (None, Some(_)) => limit.refuse("percentage", "is a fraction from 0 to 1"),
        (None, None) => {
            let remark = "none is set, so a rejected record fails the job; DataX would go on without it";
            limit.note("", remark);
        }
    }
}

impl<'a> Plugin<'a> {
    fn new(mut frame: Settings<'a>, name_key: &str, role: &str) -> Self {
        let name = frame.required(name_key).to_lowercase();
        let kind = name.strip_suffix(role).unwrap_or(&name).to_string();
        let mut settings = frame.object("parameter");
        settings.rename(format!("{kind}{role}."));
        settings.ignore(&["envType", "tableComment", "useSpecialSecret"]);
        let side = if role == "reader" { Side::Source } else { Side::Target };
        Self { kind, side, settings, channels: 1, share: None }
    }

    fn read(mut self, draft: &mut Draft<'_>) {
        match self.kind.as_str() {
            "txtfile" | "ftp" | "hdfs" | "oss" | "s3" => files::read(&mut self, draft),
            "jsonfile" => json::read(&mut self, draft),
            kind if sql::PLUGINS.contains(&kind) => sql::read(&mut self, draft),
            // Addax's goes through JDBC.
            "hive" if self.settings.has("connection") => sql::read(&mut self, draft),
            "mongodb" => documents::read_mongodb(&mut self, draft),
            "elasticsearch" => documents::read_elasticsearch(&mut self, draft),
            "ots" => tablestore::read(&mut self, draft),
            kind if hbase::PLUGINS.contains(&kind) => hbase::read(&mut self, draft),
            "hive" => hive::read(&mut self, draft),
            "stream" => stream::read(&mut self, draft),
            _ => self.refuse(),
        }
        if self.share.is_some() {
            self.settings.refuse("", "has no tables to pair with the writer's several");
        }
    }

    fn write(mut self, draft: &mut Draft<'_>) -> Conversions {
        match self.kind.as_str() {
            "hdfs" => return files::write_hdfs(&mut self, draft),
            "mongodb" => return documents::write_mongodb(&mut self, draft),
            "elasticsearch" => return documents::write_elasticsearch(&mut self, draft),
            "txtfile" | "ftp" | "oss" | "s3" => files::write(&mut self, draft),
            kind if sql::PLUGINS.contains(&kind) => sql::write(&mut self, draft),
            "ots" => return tablestore::write(&mut self, draft),
            kind if hbase::PLUGINS.contains(&kind) => hbase::write(&mut self, draft),
            "hive" => hive::write(&mut self, draft),
            "stream" => stream::write(&mut self, draft),
            _ => self.refuse(),
        }
        Conversions::new()
    }

    fn refuse(&mut self) {
        if !self.kind.is_empty() {
            self.settings.refuse("", "this plugin is not supported");
        }
        self.settings.ignore_rest();
    }

    /// The link of DataWorks' `datasource`, which the user makes; or a new one for the job's own settings.
    fn link(
        &mut self,
        draft: &mut Draft<'_>,
        connect: impl FnOnce(&mut Settings<'a>) -> Connection,
    ) -> String {
        match self.settings.text("datasource") {
            Some(name) => format!("@{}", link_name(&name)),
            None => {
                let connection = connect(&mut self.settings);
                draft.link(&format!("{}-{}", draft.name, self.side.name()), &connection, &self.settings)
            }
        }
    }
}
