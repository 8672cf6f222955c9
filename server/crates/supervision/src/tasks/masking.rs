//! Masks the credentials in a task before it is stored or shown. The original text is kept encrypted, for the agent
//! that holds the task.

use serde_json::Value;
use watchbill_base::{
    encryption,
    error::{Error, Result},
};
use watchbill_entity::{JsonText, task};
use watchbill_fleet::supervisors::masking::SecretMasker;
use watchbill_policy::DigestKey;

/// A task's title, description and payload.
type TaskContent = (String, Option<String>, Value);

fn content(task: &task::Model) -> TaskContent {
    (task.title.clone(), task.description.clone(), task.payload.0.clone())
}

pub fn mask(secrets: &SecretMasker, task: &mut task::Model) -> Result<()> {
    let given = content(task);
    [&mut task.title].into_iter().chain(&mut task.description).for_each(|text| secrets.mask_text(text));
    secrets.mask(&mut task.payload);
    task.unmasked =
        (content(task) != given).then(|| encryption::encrypt(secrets.key(), &given)).transpose()?;
    Ok(())
}

/// Returns the task with its original, unmasked text.
pub fn unmasked(key: &DigestKey, task: task::Model) -> Result<task::Model> {
    let Some(stored) = &task.unmasked else { return Ok(task) };
    let lost = || Error::conflict("its credentials were stored under another digest key, and cannot be read");
    let (title, description, payload): TaskContent = encryption::decrypt(key, stored).ok_or_else(lost)?;
    Ok(task::Model { title, description, payload: JsonText(payload), ..task })
}
