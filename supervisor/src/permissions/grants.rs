//! The grants in force: those of this run in memory, and the lasting ones in a file that all servers share.

use std::{fmt, io};

use super::approvals::Duration;
use super::permission::{Permission, Rule};
use crate::network::rules::{JobId, Ticket};
use crate::private_file::{PrivateFile, Version};

#[derive(Clone)]
pub struct Grant {
    pub permission: Permission,
    pub source: Source,
    /// Present when the grant is good for one job.
    pub ticket: Option<Ticket>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Configuration,
    /// The model took it from `permissions.grantable`.
    Grantable,
    Person(Duration),
}

const LASTING: Source = Source::Person(Duration::Always);

pub struct Grants {
    pub list: Vec<Grant>,
    file: PrivateFile,
    version: Version,
}

impl Grants {
    pub fn new(configured: Vec<Permission>, file: PrivateFile) -> Self {
        let grant = |permission| Grant { permission, source: Source::Configuration, ticket: None };
        Self { list: configured.into_iter().map(grant).collect(), file, version: Version::Unknown }
    }

    /// Reads the lasting grants again if their file has changed, and says whether that made a difference.
    /// `allowed` judges each afresh, since the configuration may have changed since it was approved.
    pub fn refresh(&mut self, allowed: impl Fn(&Rule) -> bool) -> bool {
        if !self.file.changed_since(&mut self.version) {
            return false;
        }
        let mut lasting = self.file.read().and_then(|text| parse(&text)).unwrap_or_else(|error| {
            tracing::warn!("the grants in {} are not in force: {error}", self.file.path().display());
            Vec::new()
        });
        lasting.retain(|permission| allowed(&permission.rule));
        let old =
            Vec::from_iter(self.list.extract_if(.., |grant| grant.source == LASTING).map(|grant| grant.permission));
        let changed = old != lasting;
        self.list.extend(lasting.into_iter().map(|permission| Grant { permission, source: LASTING, ticket: None }));
        changed
    }

    pub fn add(&mut self, permission: Permission, source: Source) -> io::Result<()> {
        if source == LASTING {
            return self.edit_lasting(|lasting| {
                lasting.retain(|known| known.rule != permission.rule);
                lasting.push(permission);
            });
        }
        let ticket = (source == Source::Person(Duration::Once)).then(Ticket::default);
        self.list.push(Grant { permission, source, ticket });
        Ok(())
    }

    /// Removes the grants whose rules are `chosen`, and returns them.
    pub fn remove(&mut self, chosen: impl Fn(&Rule) -> bool) -> io::Result<Vec<Grant>> {
        let removed: Vec<_> = self.list.extract_if(.., |grant| chosen(&grant.permission.rule)).collect();
        if removed.iter().any(|grant| grant.source == LASTING) {
            self.edit_lasting(|lasting| lasting.retain(|permission| !chosen(&permission.rule)))?;
        }
        Ok(removed)
    }

    fn edit_lasting(&mut self, change: impl FnOnce(&mut Vec<Permission>)) -> io::Result<()> {
        let edited = self.file.edit(|text| {
            let mut lasting = parse(text)?;
            change(&mut lasting);
            Ok(serde_json::to_string_pretty(&lasting)? + "\n")
        });
        edited
            .map_err(|error| io::Error::other(format!("{} could not be updated: {error}", self.file.path().display())))
    }
}

fn parse(text: &str) -> io::Result<Vec<Permission>> {
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(Vec::new()),
        json => Ok(serde_json::from_str(json)?),
    }
}

impl Grant {
    pub fn is_lasting(&self) -> bool {
        self.source == LASTING
    }

    pub fn is_held_by(&self, job: JobId) -> bool {
        self.ticket.as_ref().and_then(Ticket::holder) == Some(job)
    }

    /// Whether a job that has not started yet could use it.
    pub fn is_open(&self) -> bool {
        self.ticket.as_ref().and_then(Ticket::holder).is_none()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Configuration => f.write_str("from the configuration"),
            Self::Grantable => f.write_str("taken by the model, as the configuration allows"),
            Self::Person(duration) => write!(f, "approved by a person {duration}"),
        }
    }
}
