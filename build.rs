//! The migrations are embedded by a macro, which Cargo cannot see into.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
    // Queries are checked against .sqlx, whatever DATABASE_URL a shell happens to have.
    println!("cargo::rerun-if-env-changed=SQLX_OFFLINE_DIR");
    if std::env::var_os("SQLX_OFFLINE_DIR").is_none() {
        println!("cargo::rustc-env=SQLX_OFFLINE=true");
    }
}
