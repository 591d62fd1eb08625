//! The two places at which a person reaches a running server.

use std::sync::Arc;

use super::server::Control;
use crate::tenant::Tenant;
use crate::ui::Ui;

/// The control socket and the web page. Both close when this is dropped.
pub struct Desk {
    _control: Option<Control>,
    _ui: Option<Ui>,
}

/// What the model may know about an open desk.
pub struct Directions {
    pub page: Option<String>,
}

impl Desk {
    /// A part that cannot be opened never stops the server.
    pub async fn open(tenant: &Arc<Tenant>) -> Self {
        let ui = Ui::start(tenant.clone(), tenant.config.access.ui_port).await;
        let ui = ui.inspect_err(|error| tracing::warn!("the web page is not served: {error}")).ok();
        let sign_in = ui.as_ref().map(|ui| ui.sign_in.clone());
        let page = sign_in.as_ref().map(|sign_in| sign_in.public_url());
        let control = Control::open(&tenant.folder, tenant.permissions.clone(), sign_in);
        let control =
            control.inspect_err(|error| tracing::warn!("`heimdall approve` cannot reach this server: {error}")).ok();
        if control.is_some() {
            tenant.desk.get_or_init(|| Directions { page });
        }
        Self { _control: control, _ui: ui }
    }
}
