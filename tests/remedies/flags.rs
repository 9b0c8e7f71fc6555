//! Every flag that the source names exists.

#[cfg(feature = "default")]
use {
    crate::support::{Sandbox, repository},
    std::path::Path,
};

/// Each word like `--flag`, with the text before it.
pub fn named_in(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_inside = |character: char| character.is_ascii_alphanumeric() || character == '-';
    text.match_indices("--").filter_map(move |(at, _)| {
        let (before, rest) = text.split_at(at);
        let flag = rest.split(|character| !is_inside(character)).next()?;
        (!before.ends_with(is_inside) && flag[2..].starts_with(|first: char| first.is_ascii_lowercase()))
            .then_some((before, flag))
    })
}

#[cfg(feature = "default")]
fn each_source(directory: &Path, visit: &mut dyn FnMut(&Path, &str)) {
    for entry in std::fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() && !path.ends_with("tests") {
            each_source(&path, visit);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            visit(
                &path,
                std::fs::read_to_string(&path).unwrap().split("#[cfg(test)]\nmod tests {").next().unwrap(),
            );
        }
    }
}

#[test]
#[cfg(feature = "default")]
fn every_flag_that_the_source_names_is_one_of_its_command() {
    /// Those that no help lists, those of servers and other programs, and the end of a bucket's name.
    const OTHERS: &str = "--generate --run-as --replSet --log-bin --server-id --log-slave-updates --binlog-do-db \
                          --binlog-ignore-db --user --command --session-command --conflict-exit-code --x-s3";
    let commands = "read write verify filter map convert encrypt mark link job".split(' ').map(|name| {
        let completions = Sandbox::new().ok(&format!("cdm-{name} --generate bash"));
        let flags: Vec<String> = named_in(&completions).map(|(_, flag)| flag.into()).collect();
        (format!("cdm-{name} "), flags)
    });
    let commands: Vec<_> = commands.collect();
    let (mut seen, mut unknown) = (0, Vec::new());
    for directory in ["shared", "bins"] {
        each_source(&repository().join(directory), &mut |path, text| {
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                for (before, flag) in named_in(line) {
                    let is_named = commands.iter().any(|(name, _)| before.ends_with(name));
                    let mut owners = commands.iter().filter(|(name, _)| !is_named || before.ends_with(name));
                    // The rest of a name like `--{side}-key` or `--hive-{name}` is not in the source.
                    let is_its = |own: &String| own == flag || flag.ends_with('-') && own.starts_with(flag);
                    seen += 1;
                    if !owners.any(|(_, flags)| flags.iter().any(is_its))
                        && !OTHERS.split(' ').any(|other| other == flag)
                    {
                        unknown.push(format!("{}: {flag}", path.display()));
                    }
                }
            }
        });
    }
    assert!(seen > 500 && unknown.is_empty(), "{unknown:#?}");
}
