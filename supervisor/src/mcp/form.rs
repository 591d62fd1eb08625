//! Asks the person through the client's own form: by elicitation, or by `InputRequired` in the newest revision.

use std::sync::OnceLock;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::RoleServer;
use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest, InputRequiredResult,
    InputResponses, ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde_json::json;

use crate::permissions::approvals::{Answer, Form, Pending};

/// A client may declare elicitation and then never show the form. The request stays pending after this.
const PATIENCE: Duration = Duration::from_secs(120);
const KEY: &str = "decision";

pub struct ClientForm {
    pub context: RequestContext<RoleServer>,
    /// What a call that is being retried brought back. These are the client's fields, which arguments cannot set.
    pub state: Option<String>,
    pub responses: Option<InputResponses>,
    /// Set when the call must end with a question in place of its reply.
    pub question: OnceLock<InputRequiredResult>,
}

impl Form for ClientForm {
    fn ask<'a>(&'a self, request: &'a Pending) -> BoxFuture<'a, Option<Answer>> {
        self.answer_to(request).boxed()
    }
}

impl ClientForm {
    async fn answer_to(&self, request: &Pending) -> Option<Answer> {
        // A bare `elicitation: {}` means forms.
        self.context.client_capabilities()?.elicitation.filter(|modes| modes.form.is_some() || modes.url.is_none())?;
        let result: ElicitResult = if self.context.protocol_version()? < ProtocolVersion::V_2026_07_28 {
            self.context.peer.create_elicitation_with_timeout(form_for(request)?, Some(PATIENCE)).await.ok()?
        } else if self.state.is_none() && self.responses.is_none() {
            let form = InputRequest::Elicitation(ElicitRequest::new(form_for(request)?));
            let question =
                InputRequiredResult::new(Some([(KEY.to_owned(), form)].into()), Some(request.form_token.clone()));
            self.question.get_or_init(|| question);
            return None;
        } else {
            self.state.as_ref().filter(|state| **state == request.form_token)?;
            serde_json::from_value(self.responses.as_ref()?.get(KEY)?.clone()).ok()?
        };
        // Some clients decline without showing anything, so only a choice that was made counts, either way.
        let content = result.content.filter(|_| result.action == ElicitationAction::Accept)?;
        serde_json::from_value(content.get(KEY)?.clone()).ok()
    }
}

fn form_for(Pending { proposal, .. }: &Pending) -> Option<ElicitRequestParams> {
    let mut message = format!("The model asks Heimdall for this:\n\n{}", proposal.summary());
    if let Some(reason) = proposal.reason() {
        message += &format!("\n\nThe model says (not checked): {reason:?}");
    }
    let (values, labels): (Vec<_>, Vec<_>) = proposal.choices().iter().copied().unzip();
    // With no default, a client that submits the form untouched grants nothing.
    let choice = json!({"type": "string", "title": "Your answer", "enum": values, "enumNames": labels});
    let schema = json!({"type": "object", "properties": {KEY: choice}, "required": [KEY]});
    Some(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema: serde_json::from_value(schema).ok()?,
    })
}
