//! What the supervisor and the workers say to each other, and how it is framed.

mod channel;
mod codec;
mod frame;
pub mod handoff;
mod job;
pub mod library;
mod policy;
pub mod python;
pub mod query;
pub mod sql;

pub use channel::{AsyncChannel, Channel};
pub use codec::{Decoder, FrameError, MAX_FRAME_BYTES, encode};
pub use frame::{Confinement, FromWorker, Hello, SetupFailure, ToWorker};
pub use job::{Ending, Job, Limit, MAX_CODE_BYTES, Mode, Outcome, Picture, Report, Stream};
pub use policy::{Access, Gateway, Installation, Layers, Limits, Mount, Policy, Program, Tier, Wanted};
