//! Browsers that have signed in. Only digests are kept, so a backup holds no way in.

use std::time::Duration;

use super::{Database, Result};

impl Database {
    pub async fn open_session(&self, digest: &[u8], token_digest: &[u8], life: Duration) -> Result<()> {
        sqlx::query!(
            "with expired as (delete from sessions where expires_at < now())
             insert into sessions values ($1, $2, now() + make_interval(secs => $3))",
            digest,
            token_digest,
            life.as_secs_f64(),
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// The digest of the token that opened this session, while it lasts.
    pub async fn session(&self, digest: &[u8]) -> Result<Option<Vec<u8>>> {
        let token = sqlx::query_scalar!(
            "select token_digest from sessions where digest = $1 and expires_at > now()",
            digest
        );
        Ok(token.fetch_optional(&self.pool).await?)
    }

    pub async fn close_session(&self, digest: &[u8]) -> Result<()> {
        sqlx::query!("delete from sessions where digest = $1", digest).execute(&self.pool).await?;
        Ok(())
    }
}
