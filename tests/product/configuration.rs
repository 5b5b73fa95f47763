use std::path::Path;

use suvnode::config::Target;

use crate::fixtures::config;

#[test]
fn the_shipped_file_is_valid_with_and_without_its_examples() {
    let shipped = include_str!("../../config/suvnode.toml");
    let defaults = |config: suvnode::config::Config| {
        let inference = suvnode::config::Inference { cache_dir: None, ..config.inference };
        format!("{:?}", (config.dicom, config.log, inference, config.results, config.timing, config.storage))
    };
    assert_eq!(defaults(config(shipped).unwrap()), defaults(config("").unwrap()));
    let examples = regex::Regex::new(r"(?m)^#(\[|[a-z_]+ = )").unwrap().replace_all(shipped, "$1");
    assert_eq!(config(&examples).unwrap().destinations.len(), 3);
}

#[test]
fn an_unsafe_or_mistyped_setting_is_refused_with_its_key() {
    let destination = |rest: &str| format!("[[destinations]]\nname = 'a'\n{rest}\n");
    let cases = [
        ("[dicom]\nlisten = '0.0.0.0:104'".to_owned(), "[[senders]]"),
        ("[http]\nlisten = '0.0.0.0:80'".to_owned(), "loopback"),
        ("[dicom]\ntls = true".to_owned(), "tls.trusted"),
        ("[dicom]\nae_tilte = 'A'".to_owned(), "line 2 (ae_tilte)"),
        ("[dicom]\nae_title = 'SEVENTEEN_LETTERS'".to_owned(), "1 to 16"),
        ("[timing]\nquiet = 'soon'".to_owned(), "(quiet)"),
        ("[dicom]\nae_tilte = 'A'".to_owned(), "did you mean `ae_title`?"),
        ("[inference]\nprovider = 'CUDA'".to_owned(), "did you mean `cuda`?"),
        ("[[destination]]\nname = 'a'".to_owned(), "did you mean `destinations`?"),
        ("[dicom]\nretention = '1d'".to_owned(), "it belongs under [storage]"),
        (
            "[http]\nlisten = '0.0.0.0:80'\ntokens = [{ name = 'a', access = 'read', token = 'x' }]"
                .to_owned(),
            "HTTPS needs",
        ),
        ("[webhook]\nurl = 'http://ris.example/'".to_owned(), "must be https"),
        ("[storage]\nurl = 's3://key:secret@bucket'".to_owned(), "keys do not belong"),
        ("[storage]\nurl = 's3://bucket?endpiont=https://s3.example'".to_owned(), "did you mean `endpoint`?"),
        (destination("url = 'dicom://host:104'"), "AE_TITLE@"),
        (destination("url = 'file://results'"), "absolute"),
        (destination("url = 'http://pacs.example/'\ntoken = 'x'"), "in the clear"),
        (destination("url = 'file:///a'\nstorage_commitment = true"), "dicom destination only"),
        (destination("url = 'file:///a'").repeat(2), "two destinations"),
    ];
    for (text, expected) in cases {
        let failure = config(&text).unwrap_err();
        assert!(failure.message.contains(expected), "{failure}");
    }
}

#[test]
fn a_secret_is_in_no_error_and_no_debug_output() {
    for text in [
        "[database]\nulr = 'postgres://u:hunter2@h/d'",
        "[database]\nurl = 'postgres://u:hunter2@h/d",
        "[database]\nurl = 'postgres://u:hunter2@h/d'",
        "[[destinations]]\nname = 'a'\nurl = 'https://u:hunter2@h/'",
        "[[destinations]]\nname = 'a'\nurl = 'https://h/'\ntoken = { fiel = 'hunter2' }",
    ] {
        assert!(!format!("{:?}", config(text)).contains("hunter2"), "{text}");
    }
}

#[test]
fn paths_are_relative_to_the_file_and_addresses_keep_their_meaning() {
    let config = config("\u{feff}data_dir = 'data'\r\n[[destinations]]\r\nname = 'a'\r\nurl = 'dicoms://My%20Pacs@[::1]:2762'").unwrap();
    assert_eq!(config.data_dir, Path::new("/site/data"));
    let Target::Dicom(peer) = &config.destinations[0].target else { panic!() };
    assert_eq!(
        (peer.ae_title.as_str(), peer.host.as_str(), peer.port, peer.tls),
        ("My Pacs", "::1", 2762, true)
    );
}

#[test]
fn a_secret_comes_from_the_environment_or_says_that_it_is_not_there() {
    let url = |name| {
        config(&format!("[database]\nurl = {{ env = '{name}' }}")).unwrap().database.url.unwrap().reveal()
    };
    assert_eq!(url("CARGO_PKG_NAME").unwrap(), "suvnode");
    assert!(url("SUVNODE_ABSENT").unwrap_err().to_string().contains("$SUVNODE_ABSENT"));
}
