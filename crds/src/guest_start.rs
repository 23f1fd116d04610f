//! What a VM's target asks of its image as the machine starts.

use crate::NonLocal;

/// The defaults of the Python `AgentFlow`, which its files may spell out. They ask for what every guest has.
const USUAL_INIT: &str = "/usr/local/bin/agentflow-cloud-hypervisor-init";
const USUAL_NSS_WRAPPER: &str = "/usr/lib/libnss_wrapper.so";

impl NonLocal {
    /// `initPath`, if it asks for a program of the image.
    pub fn custom_init(&self) -> Option<&str> {
        self.init_path.as_deref().filter(|path| *path != USUAL_INIT)
    }

    /// `nssWrapperPath`, if it asks for a library of the image.
    pub fn custom_nss_wrapper(&self) -> Option<&str> {
        self.nss_wrapper_path.as_deref().filter(|path| !["", USUAL_NSS_WRAPPER].contains(path))
    }
}
