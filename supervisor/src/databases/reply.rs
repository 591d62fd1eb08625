//! A result or a schema as a reply: JSON, with a line for each row or table, within `limits.output`.

use heimdall_proto::{Access, Mount, Report, Stream};
use serde_json::{Map, Value};

use crate::jobs::{Capture, OUTPUTS_INSIDE, Sink, Spills};
use crate::tenant::Tenant;
use crate::tools::{Call, Reply};

/// Room in a cut result for the fields that say so.
const NOTE_BYTES: usize = 200;

pub fn lines(document: &Map<String, Value>) -> String {
    fn write(text: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
        let _ = serde_json::to_writer(text, value);
    }
    let mut text = vec![b'{'];
    for (index, (key, value)) in document.iter().enumerate() {
        text.extend(&b","[..index.min(1)]);
        write(&mut text, key);
        text.push(b':');
        match value {
            Value::Array(items) if items.first().is_some_and(|first| first.is_array() || first.is_object()) => {
                for (index, item) in items.iter().enumerate() {
                    text.extend(if index == 0 { b"[\n" } else { b",\n" });
                    write(&mut text, item);
                }
                text.extend(b"\n]");
            }
            _ => write(&mut text, value),
        }
    }
    text.push(b'}');
    String::from_utf8(text).unwrap_or_default()
}

/// Too long a text keeps its head and tail and names a file with all of it. The structured result keeps the first
/// items of `list` that fit, and gives their full number as `count`.
pub async fn fitted(
    tenant: &Tenant,
    call: &Call,
    mut document: Map<String, Value>,
    list: &str,
    count: &str,
) -> anyhow::Result<Reply> {
    let (text, limit) = (lines(&document), tenant.config.limits.output);
    if text.len() <= limit || call.whole_output {
        return Ok(Reply::new(text, document.into()));
    }
    let outputs = Mount::new(&tenant.jobs.outputs, Access::Installed).at(OUTPUTS_INSIDE);
    let inside = outputs.seen_in(tenant.tier().await?).to_owned();
    let mut capture = Capture::new(limit, Spills { host: outputs.host, inside });
    capture.write(Stream::Stdout, text.as_bytes());
    let text = capture.finish(Report::default()).stdout;

    let mut items = document.get_mut(list).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    let (total, mut used) = (items.len(), lines(&document).len() + NOTE_BYTES);
    let fitting = items.iter().take_while(|item| {
        used += item.to_string().len() + 1;
        used <= limit
    });
    items.truncate(fitting.count());
    let note = format!("only the first {} fit limits.output; the text names a file with all {total}", items.len());
    document.extend(
        [(list, items.into()), ("truncated", true.into()), (count, total.into()), ("note", note.into())]
            .map(|(key, value): (&str, Value)| (key.to_owned(), value)),
    );
    Ok(Reply::new(text, document.into()))
}
