//! Records in a marker file that an agent is paused, quarantined or terminated, so that restarting wrap while the
//! server is unreachable does not let the program run.

use std::{fs, io, path::PathBuf};

use watchbill_base::feed::sha256;

use super::print_notice;

#[derive(Clone)]
pub struct HoldMarker(Option<PathBuf>);

impl HoldMarker {
    pub fn of(server: &url::Url, agent: &str) -> Self {
        let folder = dirs::state_dir().or_else(dirs::data_local_dir);
        Self(folder.map(|folder| folder.join("watchbill/holds").join(sha256(&format!("{server} {agent}")))))
    }

    /// The marker file's path, if the agent was held when wrap last reached the server.
    pub fn existing_file(&self) -> Option<&PathBuf> {
        self.0.as_ref().filter(|path| path.exists())
    }

    pub fn set_held(&self, is_held: bool) {
        if is_held == self.existing_file().is_some() {
            return;
        }
        let write = || {
            let path = self.0.as_ref().ok_or_else(|| io::Error::other("this user has no home folder"))?;
            if !is_held {
                return fs::remove_file(path);
            }
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::File::create(path)?.sync_all()
        };
        if let Err(cause) = write() {
            print_notice(format_args!(
                "cannot keep the agent's hold on disk ({cause}); set XDG_STATE_HOME to a folder of its own"
            ));
        }
    }
}
