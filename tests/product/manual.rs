//! The manual says what the code does.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use clap::Parser;
use regex::Regex;
use suvnode::dicom::{HEAD_BYTES, MAX_OBJECT_BYTES};
use suvnode::dimse::MAX_PDU_BYTES;
use suvnode::node::{MAX_ASSOCIATIONS, syntax_tier};

fn page(name: &str) -> String {
    fs::read_to_string(format!("docs/{name}.md")).unwrap()
}

#[test]
fn the_error_codes_in_the_manual_are_those_in_the_source() {
    let reported =
        Regex::new(r#"(?s)#\[strum\(serialize_all = "kebab-case"\)\]\npub enum \w+ \{(.*?)\n\}"#).unwrap();
    let (variant, word_start) =
        (Regex::new(r"(?m)^    ([A-Z]\w+)").unwrap(), Regex::new(r"\B([A-Z])").unwrap());
    let mut in_source = BTreeSet::new();
    for file in suvnode::study::files_under("src".as_ref()).unwrap() {
        for body in reported.captures_iter(&fs::read_to_string(file).unwrap()) {
            for name in variant.captures_iter(&body[1]) {
                assert!(
                    in_source.insert(word_start.replace_all(&name[1], "-$1").to_lowercase()),
                    "{} twice",
                    &name[1]
                );
            }
        }
    }
    let (errors, code) = (page("errors"), Regex::new(r"`([a-z-]+)`").unwrap());
    let first_cells = errors.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let in_manual: BTreeSet<_> =
        first_cells.flat_map(|cell| code.captures_iter(cell)).map(|code| code[1].to_owned()).collect();
    assert_eq!(in_manual.symmetric_difference(&in_source).collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn the_conformance_statement_lists_the_syntaxes_that_pet_is_taken_in_and_the_limits() {
    let statement = page("conformance");
    let row = Regex::new(r"\| (1\.2\.840\.10008\.1\.2[.\d]*) \|").unwrap();
    let stated: BTreeSet<_> = row.captures_iter(&statement).map(|row| row[1].to_owned()).collect();
    let candidates = (0..=255)
        .flat_map(|n| [format!(".{n}"), format!(".1.{n}"), format!(".4.{n}")])
        .chain([String::new()]);
    let is_taken = |uid: &String| {
        syntax_tier(suvnode::dicom::uids::POSITRON_EMISSION_TOMOGRAPHY_IMAGE_STORAGE, uid).is_some()
    };
    assert_eq!(stated, candidates.map(|end| format!("1.2.840.10008.1.2{end}")).filter(is_taken).collect());
    for fact in [
        format!("| Associations at once | {MAX_ASSOCIATIONS} |"),
        format!("| PDU | {} MiB |", MAX_PDU_BYTES >> 20),
        format!("| Object | {} GiB |", MAX_OBJECT_BYTES >> 30),
        format!("| Attributes before the pixels | {} MiB |", HEAD_BYTES >> 20),
        suvnode::dicom::IMPLEMENTATION_CLASS_UID.to_owned(),
    ] {
        assert!(statement.contains(&fact), "{fact}");
    }
}

/// Each fenced block of this language, in every page that users read.
fn examples(language: &str) -> Vec<(PathBuf, String)> {
    let block = Regex::new(&format!(r"(?s)```{language}\n(.*?)```")).unwrap();
    let pages = ["docs", "onnx", "README.md", "CHANGELOG.md"]
        .into_iter()
        .flat_map(|root| suvnode::study::files_under(root.as_ref()).unwrap());
    let mut found = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|ending| ending == "md")) {
        found.extend(
            block
                .captures_iter(&fs::read_to_string(&page).unwrap())
                .map(|block| (page.clone(), block[1].to_owned())),
        );
    }
    assert!(!found.is_empty());
    found
}

#[test]
fn every_command_in_the_manual_parses() {
    let (ours, make) =
        (Regex::new(r"(?:^|[ /])suvnode ([^#>|]*)").unwrap(), Regex::new(r"^make ([a-z-]+)").unwrap());
    let makefile = fs::read_to_string("Makefile").unwrap();
    for (page, block) in examples("sh") {
        let mut shell = Command::new("bash").arg("-n").stdin(Stdio::piped()).spawn().unwrap();
        shell.stdin.take().unwrap().write_all(block.as_bytes()).unwrap();
        assert!(shell.wait().unwrap().success(), "{}: {block}", page.display());
        for line in block
            .replace("\\\n", " ")
            .lines()
            .map(|line| line.split_once(" #").map_or(line, |(command, _comment)| command))
            .map(|line| line.replace("-u suvnode ", "").replace("-g suvnode ", ""))
        {
            if let Some(target) = make.captures(&line) {
                assert!(makefile.contains(&format!("\n{}:", &target[1])), "{line}");
            }
            if let Some(arguments) =
                ours.captures(&line).filter(|_| !line.contains("systemctl") && !line.contains("journalctl"))
            {
                let words = ["suvnode"].into_iter().chain(arguments[1].split_whitespace());
                suvnode::cli::Cli::try_parse_from(words)
                    .map(drop)
                    .unwrap_or_else(|error| panic!("{}: {line}\n{error}", page.display()));
            }
        }
    }
}

#[test]
fn every_configuration_and_recipe_in_the_manual_loads() {
    for (page, block) in examples("toml") {
        let failure = if block.contains("[[steps]]") {
            let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
            fs::write(&file, &block).unwrap();
            suvnode::recipe::Recipe::load(file.path().to_str().unwrap()).err()
        } else if block.contains("spacing_mm") {
            // tests/interop imports a model with the short manifest that the manual shows.
            suvnode::config::parse_toml::<toml::Table>(&block, &page).err().map(Into::into)
        } else {
            crate::fixtures::config(&block).err()
        };
        assert_eq!(failure, None, "{}: {block}", page.display());
    }
}
