//! What the server's errors mean.

use sqlx::mysql::MySqlDatabaseError;

use crate::drivers::{DriverError, error};

impl From<sqlx::Error> for DriverError {
    fn from(error: sqlx::Error) -> Self {
        let Some(server) = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>())
        else {
            return Self::Lost(error.to_string());
        };
        let mut message = server.message().to_owned();
        // A syntax error quotes the rest of the batch too.
        if let (1064, Some(start), Some(end)) = (server.number(), message.rfind("\n;"), message.rfind('\'')) {
            message.replace_range(start..end.max(start), "");
        }
        let kind = match server.number() {
            // A shutdown, a killed connection, and an idle one that the server closed.
            1053 | 1927 | 4031 => return Self::Lost(message),
            1055 => error::UNGROUPED,
            1062 => error::DUPLICATE,
            1451 | 1452 => error::FOREIGN_KEY,
            1048 | 1364 => error::NOT_NULL,
            1142 | 1143 => error::DENIED,
            1205 => error::CONFLICT,
            _ => error::kind_of_state(server.code().unwrap_or_default()),
        };
        Self::Server { code: format!("error {}", server.number()), kind, message }
    }
}
