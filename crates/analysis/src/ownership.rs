//! Who acquires each handle, who holds it, and who releases it.

mod allocators;
mod deallocators;
mod expected;
mod failures;
mod life;
mod loss;
mod misuses;
mod owners;
mod raii;
mod sites;
mod statics;
mod uses;

pub(crate) use allocators::{KeptLives, Lives};
pub(crate) use deallocators::{Deallocators, Entry, ReleaseSite};
pub(crate) use expected::is_meant_to_fail;
pub(crate) use failures::{can_fail, failed_call};
pub(crate) use life::Life;
pub(crate) use loss::{Cause, How, Loss};
pub(crate) use misuses::real_misuses;
pub(crate) use owners::{Group, Holding, KeptOwners, Owners};
pub(crate) use raii::{OwningRecord, Raii};

pub(crate) use sites::Site;
pub(crate) use statics::{Instance, Statics};
pub(crate) use uses::{OwnerRelease, Thoroughness, Uses};
