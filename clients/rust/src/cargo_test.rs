//! What [`test!`](crate::test) does: the test starts opdiff, whose client is the same test in a second process.

use crate::backend::Backend;
use crate::session::serve_on;
use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Set in the second process.
const SERVING: &str = "OPDIFF_SERVING";
/// libtest prints to stdout before any test starts, so the shell moves opdiff's pipe to this descriptor.
const FRAMES: i32 = 3;
const WAY_OUT: &str =
    "Install Node, and opdiff with `npm install --save-dev TARBALL`, or set OPDIFF_BIN to the program";

fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./:".contains(letter)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The words that start opdiff. Never npx, which might download it.
fn find_opdiff(folder: &Path) -> Vec<String> {
    let named = env::var_os("OPDIFF_BIN").filter(|name| !name.is_empty()).map(PathBuf::from);
    let installed = || folder.ancestors().map(|up| up.join("node_modules/.bin/opdiff")).find(|file| file.is_file());
    let package = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    let beside = || package.map(|package| package.join("dist/cli.js")).filter(|file| is_our_cli(file));
    match named.or_else(installed).or_else(beside) {
        Some(script) if script.extension() == Some("js".as_ref()) => vec!["node".to_owned(), text_of(&script)],
        Some(program) => vec![text_of(&program)],
        None => vec!["opdiff".to_owned()],
    }
}

/// A copy of this crate may lie in a project that has a `dist/cli.js` of its own.
fn is_our_cli(file: &Path) -> bool {
    let manifest = file.ancestors().nth(2).and_then(|folder| std::fs::read_to_string(folder.join("package.json")).ok());
    let package = manifest.and_then(|text| crate::json::Json::parse(&text));
    file.is_file() && package.map_or(false, |package| package["name"].text() == Some("opdiff"))
}

/// Makes each repeat command start the same opdiff. Its flags may name files, so with any it gets the test's folder.
fn with_pasteable_commands(report: &str, opdiff: &[String], folder: Option<&Path>) -> String {
    let program = opdiff.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
    let lines = report.lines().map(|line| match (line.split_once("opdiff "), folder) {
        (Some((label, rest)), None) if label.trim() == "repeat" => format!("{label}{program} {rest}"),
        (Some((label, rest)), Some(folder)) if label.trim() == "repeat" => {
            format!("{label}(cd {} && {program} {rest})", quoted(&text_of(folder)))
        }
        _ => line.to_owned(),
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Gives the report if opdiff ran cases and all passed, and otherwise what to say.
fn check(test: &str, flags: &[&str]) -> Result<String, String> {
    if !cfg!(unix) {
        return Err("opdiff::test! needs a Unix shell. Here, build a program around opdiff::serve".to_owned());
    }
    let folder = env::current_dir().map_err(|error| format!("the test has no working folder: {error}"))?;
    let binary = env::current_exe().map_err(|error| format!("the test cannot find its own binary: {error}"))?;
    let (binary, name) = (quoted(&text_of(&binary)), quoted(test));
    let client = format!("{SERVING}=1 {binary} {name} --exact --include-ignored --nocapture {FRAMES}>&1 >/dev/null");
    let more_flags = env::var("OPDIFF_FLAGS").unwrap_or_default();
    let flags: Vec<&str> = flags.iter().copied().chain(more_flags.split_whitespace()).collect();
    let opdiff = find_opdiff(&folder);
    let mut command = Command::new(&opdiff[0]);
    command.args(&opdiff[1..]).arg("run").args(&flags).args(["--backend", &format!("exec:{client}")]);
    let ran = command.env("NO_COLOR", "1").env_remove("FORCE_COLOR").stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| format!("cannot start {}: {error}. {WAY_OUT}", opdiff[0]))?;

    let names_files = flags.iter().any(|flag| flag.starts_with("--op-module") || flag.starts_with("--from"));
    let report =
        with_pasteable_commands(&String::from_utf8_lossy(&ran.stdout), &opdiff, names_files.then_some(&folder));
    let printed = String::from_utf8_lossy(&ran.stderr).replace(&format!("[{client}]"), &format!("[{test}]"));
    if !report.lines().any(|line| line.contains(" passed, ")) {
        let way_out = if ran.status.code() == Some(2) { "" } else { WAY_OUT };
        return Err(format!("{} checked nothing ({}). {way_out}\n{printed}{report}", opdiff.join(" "), ran.status));
    }
    eprint!("{printed}");
    if ran.status.success() && report.lines().any(|line| line.starts_with("PASSED ")) {
        return Ok(report);
    }
    let advice = match ran.status.code() {
        Some(1) => "A repeat command runs the kernels as they were last built: `cargo test --no-run` rebuilds them.",
        _ => "A test whose kernels go unchecked fails. If this machine cannot run them, give it #[ignore].",
    };
    Err(format!("{report}\n{advice}"))
}

/// `path` is the test's, from the crate's name on.
#[track_caller]
pub fn test(path: &str, flags: &[&str], backend: &dyn Fn() -> Backend) {
    if env::var_os(SERVING).is_some() {
        serve_on(FRAMES, Box::new(backend));
    }
    let name = path.split_once("::").map_or(path, |(_, name)| name);
    match check(name, flags) {
        Err(finding) => panic!("{finding}"),
        Ok(report) => {
            println!("{report}");
            // libtest hides what a passing test prints, but not what it writes to stderr itself.
            for skip in report.lines().filter(|line| line.starts_with("SKIP") && !line.contains("not implemented")) {
                let _ = writeln!(io::stderr(), "{name}: {skip}");
            }
        }
    }
}
