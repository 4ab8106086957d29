//! Changes of layout that copy rows while they are in use.

use twill_syntax::ast::{Job, LayoutTarget};
use twill_types::{Error, Result};

use crate::session::State;

impl State {
    pub fn run_job(&self, _target: &LayoutTarget, _job: &Job) -> Result<()> {
        Err(Error::unsupported("splitting, merging, moving or repartitioning"))
    }
}
