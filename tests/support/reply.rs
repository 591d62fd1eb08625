//! A tool's reply.

use serde_json::Value;

/// Indexing it gives a field of `structuredContent`.
#[derive(Clone, Debug)]
pub struct Reply {
    pub text: String,
    /// Null where there is none.
    pub structured: Value,
    pub is_error: bool,
    /// The whole MCP result.
    pub result: Value,
}

impl Reply {
    #[track_caller]
    pub fn from_response(mut response: Value) -> Self {
        assert!(response["result"].is_object(), "the call got no result: {response}");
        let result = response["result"].take();
        let texts: Vec<&str> =
            result["content"].as_array().unwrap().iter().filter_map(|it| it["text"].as_str()).collect();
        let (text, is_error) = (texts.join("\n"), result["isError"] == true);
        assert!(!text.contains('\0'), "a reply holds a NUL");
        Self { text, structured: result["structuredContent"].clone(), is_error, result }
    }

    /// Asserts that the call succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(!self.is_error, "the call failed: {}", self.text);
        self
    }

    /// The text of a call that must have failed.
    #[track_caller]
    pub fn error(&self) -> &str {
        assert!(self.is_error, "the call succeeded: {}", self.text);
        &self.text
    }

    /// A string field of `structuredContent`.
    #[track_caller]
    pub fn str(&self, field: &str) -> &str {
        self.structured[field].as_str().unwrap_or_else(|| panic!("no text in `{field}`: {}", self.result))
    }

    /// Each image's content block.
    pub fn images(&self) -> Vec<&Value> {
        self.result["content"].as_array().unwrap().iter().filter(|block| block["type"] == "image").collect()
    }
}

impl std::ops::Index<&str> for Reply {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.structured[field]
    }
}
