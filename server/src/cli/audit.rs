//! `watchbill audit`: exports and verifies the audit log.

use std::process::ExitCode;

use watchbill_entity::Timestamp;

use super::{database, output, time, with_client};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the audit log of the server at WATCHBILL_URL as CSV, oldest first.
    Export {
        /// Only entries from this time on: a day, an RFC 3339 time, or how long ago, as in 30d
        #[arg(long, value_name = "TIME", value_parser = time::past)]
        from: Option<Timestamp>,
        /// Only entries before this time
        #[arg(long, value_name = "TIME", value_parser = time::past)]
        to: Option<Timestamp>,
    },
    /// Check that no entry has been edited or removed, and print the head for safekeeping.
    Verify(database::Verify),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Verify(arguments) => database::verify_audit_log(arguments),
        Command::Export { from, to } => {
            let query = (("from", from), ("to", to), ("oldest_first", true));
            with_client(async |client| output::download(&client, "audit.csv", &query).await)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
