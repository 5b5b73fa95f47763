//! Embeds what Cargo cannot see into: migrations, and the bundled models.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=migrations");
    // Queries are checked against .sqlx, whatever DATABASE_URL a shell happens to have.
    println!("cargo::rerun-if-env-changed=SQLX_OFFLINE_DIR");
    if env::var_os("SQLX_OFFLINE_DIR").is_none() {
        println!("cargo::rustc-env=SQLX_OFFLINE=true");
    }

    println!("cargo::rerun-if-changed=onnx/models");
    let models = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("onnx/models");
    let mut folders =
        fs::read_dir(models)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    folders.sort();
    let mut table = String::new();
    for folder in folders.iter().filter(|folder| folder.is_dir()) {
        let name = folder.file_name().unwrap_or_default();
        // No absolute path, since checkouts that share a build folder also share this table.
        let path =
            |file| format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/onnx/models/", {name:?}, "/{file}")"#);
        let (manifest, network) = (path("manifest.toml"), path("model.onnx"));
        write!(table, "({name:?}, include_str!({manifest}), include_bytes!({network})),")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("models.rs"), format!("&[{table}]"))?)
}
