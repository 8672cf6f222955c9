//! A task is stored and shown without its credentials. Only the agent that holds it gets them.

use serde_json::Value;
use watchbill_entity::{JsonText, task};
use watchbill_policy::DigestKey;

use crate::{
    encryption,
    error::{Error, Result},
    fleet::supervisors::masking::Secrets,
};

type Brief = (String, Option<String>, Value);

fn brief(task: &task::Model) -> Brief {
    (task.title.clone(), task.description.clone(), task.payload.0.clone())
}

pub fn mask(secrets: &Secrets, task: &mut task::Model) -> Result<()> {
    let given = brief(task);
    [&mut task.title].into_iter().chain(&mut task.description).for_each(|text| secrets.mask_text(text));
    secrets.mask(&mut task.payload);
    task.unmasked = (brief(task) != given).then(|| encryption::encrypt(secrets.key(), &given)).transpose()?;
    Ok(())
}

/// The task as it was given.
pub fn unmasked(key: &DigestKey, task: task::Model) -> Result<task::Model> {
    let Some(stored) = &task.unmasked else { return Ok(task) };
    let lost = || Error::conflict("its credentials were stored under another digest key, and cannot be read");
    let (title, description, payload): Brief = encryption::decrypt(key, stored).ok_or_else(lost)?;
    Ok(task::Model { title, description, payload: JsonText(payload), ..task })
}
