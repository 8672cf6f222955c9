//! Remembers on disk that an agent is held, so that a start while the server is away does not free it.

use std::{fs, io, path::PathBuf};

use super::say;
use crate::feed::sha256;

#[derive(Clone)]
pub struct Hold(Option<PathBuf>);

impl Hold {
    pub fn of(server: &url::Url, agent: &str) -> Self {
        let folder = dirs::state_dir().or_else(dirs::data_local_dir);
        Self(folder.map(|folder| folder.join("watchbill/holds").join(sha256(&format!("{server} {agent}")))))
    }

    /// The file, if the agent was held when wrap last heard of it.
    pub fn remembered(&self) -> Option<&PathBuf> {
        self.0.as_ref().filter(|path| path.exists())
    }

    pub fn note(&self, is_held: bool) {
        if is_held == self.remembered().is_some() {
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
            say(format_args!(
                "cannot keep the agent's hold on disk ({cause}); set XDG_STATE_HOME to a folder of its own"
            ));
        }
    }
}
