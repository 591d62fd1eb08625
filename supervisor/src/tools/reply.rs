//! What a tool answers, and the rules that every answer keeps.

use serde_json::{Value, json};

#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// For the model. The tool keeps it within `limits.output`.
    pub text: String,
    /// The same facts for programs, as a JSON object.
    pub structured: Option<Value>,
    pub images: Vec<Image>,
    pub is_error: bool,
}

#[derive(Clone, Debug)]
pub struct Image {
    pub mime_type: &'static str,
    pub bytes: Vec<u8>,
}

impl Reply {
    pub fn new(text: impl Into<String>, structured: Value) -> Self {
        Self { structured: Some(structured), ..Self::text(text) }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A failure. The message says what happened, which rule or limit applied, and what would work.
    pub fn error(message: impl Into<String>) -> Self {
        let message = message.into();
        let structured = json!({"success": false, "error": message});
        Self::new(message, structured).failed_if(true)
    }

    #[must_use]
    pub fn failed_if(self, is_error: bool) -> Self {
        Self { is_error, ..self }
    }

    #[must_use]
    pub fn with_images(mut self, images: impl IntoIterator<Item = Image>) -> Self {
        self.images.extend(images);
        self
    }

    /// Applies the rules that clients depend on.
    pub(super) fn conform(mut self) -> Self {
        if !self.images.is_empty() {
            // Some clients show the model nothing else when `structuredContent` is there.
            self.structured = None;
        }
        replace_nul(&mut self.text);
        self.structured.iter_mut().for_each(replace_nul_within);
        self
    }
}

/// Some model APIs refuse every later turn of a conversation that holds a NUL.
pub(crate) fn replace_nul(text: &mut String) {
    if text.contains('\0') {
        *text = text.replace('\0', "\u{2400}");
    }
}

fn replace_nul_within(value: &mut Value) {
    match value {
        Value::String(text) => replace_nul(text),
        Value::Array(items) => items.iter_mut().for_each(replace_nul_within),
        Value::Object(entries) => entries.values_mut().for_each(replace_nul_within),
        _ => {}
    }
}
