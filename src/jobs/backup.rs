//! Dumps and restores the database with Postgres's own programs, whose format every later version reads.

use std::path::Path;
use std::process::Stdio;

use sqlx::PgConnection;
use tokio::process::Command;

use super::embedded::ROLE;
use super::{Database, DatabaseError, Result, programs};
use crate::config::Config;
use crate::failure::Failure;

/// The advisory lock under which no object is deleted.
pub(super) const BACKUP_LOCK: i64 = 0x7375_766e;

/// While this is held, every object that a dump refers to stays in the spool.
pub struct DeletionsHeld {
    _connection: PgConnection,
}

impl Database {
    pub async fn hold_deletions(&self) -> Result<DeletionsHeld> {
        let mut connection = self.pool.acquire().await?.detach();
        sqlx::query("select pg_advisory_lock($1)").bind(BACKUP_LOCK).execute(&mut connection).await?;
        Ok(DeletionsHeld { _connection: connection })
    }

    pub async fn dump(&self, config: &Config, file: &Path) -> Result<(), Failure> {
        let options =
            ["--format=custom", "--exclude-table-data=sessions", "--exclude-table-data=processes", "--file"];
        self.run("pg_dump", config, &options, file).await
    }

    pub async fn require_empty(&self) -> Result<()> {
        if self.has_tables().await? { Err(DatabaseError::DatabaseNotEmpty) } else { Ok(()) }
    }

    /// All or nothing.
    pub async fn load_dump(&self, config: &Config, file: &Path) -> Result<(), Failure> {
        self.run("pg_restore", config, &["--no-owner", "--no-acl", "--single-transaction", "--"], file)
            .await?;
        Ok(sqlx::raw_sql("analyze").execute(&self.pool).await.map(drop).map_err(DatabaseError::from)?)
    }

    async fn run(
        &self,
        program: &'static str,
        config: &Config,
        options: &[&str],
        file: &Path,
    ) -> Result<(), Failure> {
        let failed = |why: String| DatabaseError::BackupFailed(program, why);
        // A newer client writes settings that an older server refuses.
        let version =
            sqlx::query_scalar!(r#"select current_setting('server_version_num')::int / 10000 as "major!""#);
        let major = version.fetch_one(&self.pool).await.map_err(DatabaseError::from)?.to_string();
        let folder = programs::find(program, Some(&major)).or_else(|| programs::find(program, None));
        let folder = folder
            .ok_or_else(|| failed(format!("it is not installed; install postgresql-client-{major}")))?;
        let mut command = Command::new(folder.join(program));
        if let Some(cluster) = &self.cluster {
            command
                .env_clear()
                .env("PGHOST", cluster.short_path())
                .env("PGUSER", ROLE)
                .arg("--dbname=postgres");
        }
        if let Some(secret) = &config.database.url {
            // A command line can be read by every user, and an environment cannot.
            let mut url =
                url::Url::parse(&secret.reveal()?).map_err(|_| DatabaseError::DatabaseUrlInvalid)?;
            let password = url
                .password()
                .map(|password| percent_encoding::percent_decode_str(password).decode_utf8_lossy());
            command.envs(password.map(|password| ("PGPASSWORD", password.into_owned())));
            _ = url.set_password(None);
            command.arg(format!("--dbname={url}"));
        }
        let output = command.arg("--no-password").args(options).arg(file).stdin(Stdio::null()).output().await;
        match output.map_err(|error| failed(error.to_string()))? {
            output if output.status.success() => Ok(()),
            output => Err(failed(String::from_utf8_lossy(&output.stderr).trim().to_owned()).into()),
        }
    }
}
